#include "runner/supervisor/terminal_output.h"

#include "base/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <termios.h>

/* A flush reads more than a pty can buffer, and no more, so that a program which keeps printing cannot
 * prolong it. */
enum { READ_BYTES = 4096, MAX_FLUSH_READS = 64, STACK_BYTES = 256 << 10 };

enum { MAX_REQUEST_BYTES = 8 << 10, MAX_UNPAINTED = 16 };

enum request { REQUEST_FLUSH, REQUEST_RESUME, REQUEST_COVER, REQUEST_UNCOVER };

static bool adds_returns(int fd) {
    struct termios modes;
    return tcgetattr(fd, &modes) == 0 && modes.c_oflag & OPOST && modes.c_oflag & ONLCR;
}

/* While both terminals turn a newline into CR LF, the inner one's work is undone. */
static size_t drop_added_returns(char *text, size_t length) {
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (text[i] != '\r' || i + 1 == length || text[i + 1] != '\n') text[kept++] = text[i];
    return kept;
}

static void write_screen(int screen, const char *text, size_t length) {
    while (length) {
        ssize_t wrote = write(screen, text, length);
        /* Another program may have left the terminal non-blocking. */
        if (wrote < 0 && (errno != EAGAIN || poll(&(struct pollfd){screen, POLLOUT, 0}, 1, -1) < 0)) return;
        text += wrote > 0 ? wrote : 0;
        length -= wrote > 0 ? (size_t)wrote : 0;
    }
}

/* False if there was nothing to read. Closes the master once its other side has gone. */
static bool copy_once(struct terminal_output *output) {
    char text[READ_BYTES], filtered[READ_BYTES * FILTER_GROWTH + MAX_HELD_BYTES];
    ssize_t got = read(output->master, text, sizeof text);
    if (!got || (got < 0 && errno != EAGAIN)) fd_drop(&output->master);
    if (got <= 0) return false;
    bool doubled = adds_returns(output->screen) && adds_returns(output->master);
    size_t length = doubled ? drop_added_returns(text, (size_t)got) : (size_t)got;
    write_screen(output->screen, filtered, terminal_filter_run(output->filter, text, length, filtered));
    return true;
}

static void write_modes(int screen, struct mode_text text) { write_screen(screen, text.bytes, text.length); }

/* A character or a string that is cut in two would be spoiled, so its rest is shown first if it has come. */
static void cover(struct terminal_output *output) {
    struct terminal_filter *filter = output->filter;
    for (int i = 0; i < MAX_FLUSH_READS && (filter->continuations || filter->in_string) && copy_once(output);
         i++)
        continue;
    output->covered.needs_repaint = filter->actual.alternate != 0;
    output->covered.wants_paste_marks = terminal_modes_bracket_pastes(&filter->actual);
    output->covered.saw_enquiry = filter->saw_enquiry;
    output->is_covered = true;
    write_modes(output->screen, terminal_filter_cover(filter));
}

static void uncover(struct terminal_output *output) {
    struct mode_text text = {0};
    if (output->is_covered) terminal_modes_uncover(&output->filter->actual, &text);
    write_modes(output->screen, text);
    output->is_covered = false;
}

/* A request for a flush is sent back after it. The end of the socket asks for a last one. */
static bool serve_request(struct terminal_output *output) {
    char message[MAX_REQUEST_BYTES];
    ssize_t length = read(output->threads_control, message, sizeof message);
    bool more = length > 0;
    const char request = (char)(more ? *message : REQUEST_FLUSH);
    if (request == REQUEST_COVER) {
        if (!output->is_covered) cover(output);
        write_screen(output->screen, message + 1, (size_t)length - 1);
        output->covered.unpainted--;
        return true;
    }
    uncover(output);
    if (request == REQUEST_UNCOVER) return true;
    if (request == REQUEST_RESUME) {
        write_modes(output->screen, terminal_filter_resume(output->filter));
        return true;
    }
    for (int i = 0; i < MAX_FLUSH_READS && copy_once(output); i++) continue;
    write_modes(output->screen, terminal_filter_suspend(output->filter));
    return more && send(output->threads_control, &request, 1, MSG_NOSIGNAL) == 1;
}

/* tmux, too, may call itself screen. */
static bool is_under_screen(void) {
    const char *name = getenv("TERM");
    return getenv("STY") || (name && text_after(name, "screen") && !getenv("TMUX"));
}

static struct terminal_filter *filter_for(int screen) {
    struct terminal_filter *filter = NEW(struct terminal_filter);
    struct termios modes;
    filter->maybe_8_bit = tcgetattr(screen, &modes) < 0 || !(modes.c_iflag & IUTF8);
    filter->under_screen = is_under_screen();
    return filter;
}

static void *relay(void *argument) {
    struct terminal_output *output = argument;
    /* The first byte, or the end of the socket, lets the copying begin. */
    recv(output->threads_control, &(char){0}, 1, 0);
    for (bool more = true; more;) {
        struct pollfd sources[] = {{output->is_covered ? -1 : output->master, POLLIN, 0},
                                   {output->threads_control, POLLIN, 0}};
        more = TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) > 0;
        /* The modes have to be back before what a continued program prints. */
        if (sources[1].revents)
            more = serve_request(output);
        else if (sources[0].revents)
            copy_once(output);
    }
    fd_drop(&output->master);
    fd_drop(&output->threads_control);
    return NULL;
}

/* Returns 0 or an errno. */
static int start_thread(struct terminal_output *output) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure) return failure;
    failure = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (!failure) failure = pthread_create(&output->thread, &attributes, relay, output);
    pthread_attr_destroy(&attributes);
    return failure;
}

bool terminal_output_start(struct terminal_output *output, int master, int screen, struct error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    *output = (struct terminal_output){ends[0], .master = fcntl(master, F_DUPFD_CLOEXEC, 0), .screen = screen,
                                       .threads_control = ends[1], .filter = filter_for(screen)};
    int failure = output->master < 0 ? errno : start_thread(output);
    output->running = !failure;
    if (!failure) return true;
    fd_drop(&output->master);
    fd_drop(&output->threads_control);
    return error_set(err, failure, "relay the terminal");
}

void terminal_output_begin(const struct terminal_output *output) {
    if (output->control >= 0) send(output->control, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool ask(const struct terminal_output *output, char request) {
    return output->control >= 0 && send(output->control, &request, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

bool terminal_output_flush(const struct terminal_output *output) { return ask(output, REQUEST_FLUSH); }

void terminal_output_resume(const struct terminal_output *output) { ask(output, REQUEST_RESUME); }

/* The socket keeps room for the request that uncovers, though a terminal that nobody reads is typed on. */
void terminal_output_cover(struct terminal_output *output, const char *text) {
    const char *message = text_format("%c%s", REQUEST_COVER, text);
    if (output->covered.unpainted >= MAX_UNPAINTED) return;
    output->covered.unpainted++;
    send(output->control, message, strlen(message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool terminal_output_is_current(const struct terminal_output *output) { return !output->covered.unpainted; }

void terminal_output_uncover(const struct terminal_output *output) { ask(output, REQUEST_UNCOVER); }

void terminal_output_flushed(const struct terminal_output *output) {
    recv(output->control, &(char){0}, 1, MSG_DONTWAIT);
}

void terminal_output_end(struct terminal_output *output) { fd_drop(&output->control); }

bool terminal_output_join(struct terminal_output *output, int seconds) {
    struct timespec deadline;
    terminal_output_end(output);
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += seconds;
    if (output->running)
        output->running = pthread_clockjoin_np(output->thread, NULL, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT;
    return !output->running;
}
