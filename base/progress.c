#include "base/progress.h"

#include "base/os/clock.h"
#include "base/screen.h"

#include <errno.h>
#include <unistd.h>

enum { DELAY_MILLISECONDS = 500, REDRAW_MILLISECONDS = 200 };

static struct {
    const char *activity; /* NULL outside a scope */
    size_t done, total;
    int64_t started, due;
    size_t drawn; /* the length of the line on the terminal */
} work;
static bool is_silenced;

void progress_silence(void) { is_silenced = true; }

/* Spaces erase on every terminal, a dumb one too. */
static void draw(const char *line) {
    const char *text = text_format("\r%-*s%s", (int)work.drawn, line, *line ? "" : "\r");
    (void)!write(STDERR_FILENO, text, strlen(text));
    work.drawn = strlen(text) - 1;
}

static bool is_in_foreground(void) { return tcgetpgrp(STDERR_FILENO) == getpgrp(); }

const char *progress_begin(const char *activity, size_t total) {
    work.started = clock_milliseconds();
    work.due = work.started + DELAY_MILLISECONDS;
    work.activity = is_silenced ? NULL : activity;
    progress_continue(activity, total);
    return activity;
}

void progress_continue(const char *activity, size_t total) {
    if (work.activity) work.activity = activity;
    work.done = 0;
    work.total = total;
}

void progress_end(const char *const *unused) {
    int saved = errno;
    (void)unused;
    if (work.drawn && is_in_foreground()) draw("");
    work.activity = NULL;
    work.drawn = 0;
    errno = saved;
}

static void redraw(int64_t now) {
    ARENA_SCOPE;
    const char *count = work.total  ? text_format("%zu of %zu files, ", work.done, work.total)
                        : work.done ? text_format("%zu files, ", work.done)
                                    : "",
               *line = text_format("aasm: %s: %s%jd s", work.activity, count,
                                   (intmax_t)(now - work.started + DELAY_MILLISECONDS) / 1000);
    /* A line that wrapped could not be erased. */
    draw(text_slice(line, strnlen(line, screen_for(STDERR_FILENO).columns - 1)));
}

void progress_advance(size_t files) {
    if (!work.activity) return;
    int saved = errno;
    int64_t now = clock_milliseconds();
    work.done += files;
    if (now < work.due) return;
    work.due = now + REDRAW_MILLISECONDS;
    if (is_in_foreground()) redraw(now);
    errno = saved;
}

int progress_poll(struct pollfd *sources, size_t count, int milliseconds) {
    const int64_t deadline = milliseconds < 0 ? INT64_MAX : clock_milliseconds() + milliseconds;
    for (int64_t left = 0; (left = deadline - clock_milliseconds()) > 0; progress_advance(0)) {
        int ready = poll(sources, count, left < REDRAW_MILLISECONDS ? (int)left : REDRAW_MILLISECONDS);
        if (ready > 0 || (ready < 0 && errno != EINTR)) return ready;
    }
    return poll(sources, count, 0);
}
