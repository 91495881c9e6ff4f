#include "runner/supervisor/terminal_question.h"

#include "base/os/clock.h"

#include <poll.h>
#include <sys/random.h>

enum {
    TICK_MILLISECONDS = 50,
    SETTLE_MILLISECONDS = 300,     /* for a pipe's reader to print, and for a program to repaint or to stop */
    QUIET_MILLISECONDS = 700,      /* with no key, before keys count */
    NO_REPLY_MILLISECONDS = 2000,  /* after which a terminal is taken for one that replies to nothing */
    LINGER_MILLISECONDS = 150,     /* for the answer's Enter to be let go */
    LAST_REPLY_MILLISECONDS = 200, /* at the end of the run, so that the shell does not get the replies */
};

/* Colours of our own, since the program may have made the default ones equal. */
#define COLOURS "\033]104;231\033\\\033]104;232\033\\\033[38;5;231;48;5;232m"
#define PROMPT "Type a letter, then Enter: "

const char *terminal_question_obstacle(const struct terminal_question *state) {
    const struct terminal *terminal = state->terminal;
    struct termios modes;
    if (terminal->master < 0 || terminal->input < 0 || terminal->screen < 0 ||
        tcgetattr(terminal->input, &modes) < 0)
        return "the run has no terminal";
    if (!terminal_in_foreground(terminal)) return "the run is in the background";
    if (terminal->holding || terminal->wanted || state->changed_modes || modes.c_lflag & ICANON) return NULL;
    return "another program, such as a pager, is reading the terminal";
}

/* No part may scroll out of sight. A size of 0 is unknown. */
static bool fits(const struct terminal_question *state) {
    struct winsize size = {0};
    size_t rows = 2;
    if (ioctl(state->terminal->screen, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col) return true;
    for (const char *line = state->asked->text, *end; (end = strchr(line, '\n')); line = end + 1)
        rows += 1 + (size_t)(end - line) / size.ws_col;
    return size.ws_col > CHECK_COLUMNS && rows + strlen(PROMPT) / size.ws_col <= size.ws_row;
}

static void paint(const struct terminal_question *state, const char *before) {
    const struct answer_reader *reader = &state->reader;
    const char *last = reader->answer     ? text_format(PROMPT "%s", reader->answer)
                       : reader->is_armed ? text_format(PROMPT "%s", reader->typed)
                                          : "Wait: keys still go to the program.";
    terminal_output_cover(&state->terminal->output,
                          text_format("%s\033[H%s\033[K\r\n%s\033[J", before,
                                      text_replace(state->asked->text, "\n", "\033[K\r\n"), last));
}

static void uncover(struct terminal_question *state);

static void enter(struct terminal_question *state, enum question_phase phase) {
    state->phase = phase;
    state->phase_since = state->quiet_since = clock_milliseconds();
}

void terminal_question_withdraw(struct terminal_question *state) {
    if (!state->asked) return;
    uncover(state);
    loop_cancel(&state->timer);
    terminal_pipes_hold(&state->pipes, false);
    state->asked = NULL;
}

/* An answer that has been given stands. */
static void finish(struct terminal_question *state, enum question_result result, const char *text) {
    const struct question *asked = state->asked;
    const char *answer = state->phase == PHASE_ANSWERED ? state->reader.answer : NULL;
    terminal_question_withdraw(state);
    asked->on_done(asked->owner, answer ? QUESTION_ANSWERED : result, answer ? answer : text);
}

static void on_input(void *owner, const unsigned char *input, size_t length) {
    struct terminal_question *state = owner;
    struct answer_reader *reader = &state->reader;
    const struct answer_reader before = *reader;
    struct buffer keys = {0};
    reader->keeps_paste_marks = !state->terminal->output.is_covered || state->terminal->output.covered.wants_paste_marks;
    answer_reader_feed(reader, input, length, &keys);
    terminal_send_keys(state->terminal, &keys);
    state->quiet_since = clock_milliseconds();
    if (reader->answer && !before.answer) enter(state, PHASE_ANSWERED);
    if (state->has_stopped) return;
    if (reader->saw_interrupt)
        finish(state, QUESTION_INTERRUPTED, NULL);
    else if (reader->saw_suspend)
        terminal_question_postpone(state);
    else if (reader->is_armed != before.is_armed || !text_equal(reader->typed, before.typed))
        paint(state, "");
}

/* Ctrl-C and Ctrl-Z go on signalling the whole pipeline. */
static bool read_single_keys(struct terminal_question *state) {
    if (tcgetattr(state->terminal->input, &state->saved) < 0) return false;
    struct termios modes = state->saved;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    return state->changed_modes = tcsetattr(state->terminal->input, TCSANOW, &modes) == 0;
}

static bool cover(struct terminal_question *state) {
    struct terminal *terminal = state->terminal;
    struct answer_reader *reader = &state->reader;
    struct buffer start = {0};
    *reader = (struct answer_reader){state->asked->words, .interrupt = terminal->saved.c_cc[VINTR],
                                     .suspend = terminal->saved.c_cc[VSUSP]};
    if (getrandom(reader->columns, sizeof reader->columns, 0) != sizeof reader->columns) return false;
    if (!terminal->holding && !read_single_keys(state)) return false;
    buffer_printf(&start, "\033[2J" COLOURS);
    for (size_t i = 0; i < CHECK_COUNT; i++) {
        reader->columns[i] = reader->columns[i] % CHECK_COLUMNS + 1;
        buffer_printf(&start, "\033[1;%dH\033[6n", reader->columns[i]);
    }
    enter(state, PHASE_SHOWN);
    terminal_divert_keys(terminal, on_input, state);
    paint(state, text_format("%s\a", start.data));
    return true;
}

static void widen(void *owner) {
    const struct terminal_question *state = owner;
    terminal_narrow(state->terminal, false);
}

static void uncover(struct terminal_question *state) {
    struct terminal *terminal = state->terminal;
    struct buffer keys = {0};
    if (state->phase == PHASE_WAITING) return;
    answer_reader_finish(&state->reader, &keys);
    terminal_divert_keys(terminal, NULL, NULL);
    terminal_send_keys(terminal, &keys);
    terminal_output_uncover(&terminal->output);
    if (state->changed_modes && terminal_in_foreground(terminal))
        tcsetattr(terminal->input, TCSANOW, &state->saved);
    state->changed_modes = false;
    state->uncovered_at = clock_milliseconds();
    if (terminal->output.covered.needs_repaint) terminal_narrow(terminal, true);
    loop_after(terminal->loop, &state->widening, SETTLE_MILLISECONDS, widen, state);
    enter(state, PHASE_WAITING);
}

static void show_when_settled(struct terminal_question *state, int64_t now) {
    const struct terminal *terminal = state->terminal;
    if (!terminal_pipes_are_read(&state->pipes)) state->quiet_since = now;
    if (terminal->flushed.event || !terminal_output_is_current(&terminal->output)) return;
    if (now - state->uncovered_at < 2 * (int64_t)SETTLE_MILLISECONDS) return;
    if (state->pipes.relayed.count && now - state->quiet_since < SETTLE_MILLISECONDS) return;
    if (!cover(state)) finish(state, QUESTION_UNASKED, "the terminal cannot be read");
}

/* A reply to ENQ is bare text, so nothing would show that it is one. */
static bool replies_are_over(const struct terminal_question *state, int64_t now) {
    return state->reader.is_checked ||
           (!state->reader.saw_string && !state->terminal->output.covered.saw_enquiry &&
            now - state->phase_since >= NO_REPLY_MILLISECONDS);
}

static void arm_when_quiet(struct terminal_question *state, int64_t now) {
    struct terminal *terminal = state->terminal;
    struct buffer keys = {0};
    if (!terminal_output_is_current(&terminal->output) ||
        poll(&(struct pollfd){terminal->input, POLLIN, 0}, 1, 0)) {
        enter(state, PHASE_SHOWN);
        return;
    }
    if (terminal->output.covered.needs_repaint) terminal_narrow(terminal, true);
    if (now - state->quiet_since < QUIET_MILLISECONDS || !replies_are_over(state, now)) return;
    answer_reader_arm(&state->reader, &keys);
    terminal_send_keys(terminal, &keys);
    if (state->reader.is_armed) paint(state, "");
}

static void on_tick(void *owner) {
    struct terminal_question *state = owner;
    const int64_t now = clock_milliseconds();
    const char *obstacle = terminal_question_obstacle(state);
    loop_after(state->terminal->loop, &state->timer, TICK_MILLISECONDS, on_tick, state);
    if (obstacle || !fits(state)) {
        finish(state, QUESTION_UNASKED, obstacle ? obstacle : "the terminal is too small");
    } else if (state->phase == PHASE_ANSWERED) {
        if (now - state->phase_since >= LINGER_MILLISECONDS) finish(state, QUESTION_ANSWERED, NULL);
    } else if (now >= state->deadline) {
        finish(state, QUESTION_TIMED_OUT, NULL);
    } else if (state->phase == PHASE_WAITING) {
        show_when_settled(state, now);
    } else if (!state->reader.is_armed) {
        arm_when_quiet(state, now);
    }
}

void terminal_question_ask(struct terminal_question *state, const struct question *question) {
    state->asked = question;
    state->deadline = clock_milliseconds() + (int64_t)question->seconds * 1000;
    enter(state, PHASE_WAITING);
    terminal_pipes_hold(&state->pipes, true);
    loop_after(state->terminal->loop, &state->timer, 0, on_tick, state);
}

void terminal_question_postpone(struct terminal_question *state) {
    if (state->asked && state->phase == PHASE_ANSWERED)
        finish(state, QUESTION_ANSWERED, NULL);
    else if (state->asked)
        uncover(state);
}

void terminal_question_interrupt(struct terminal_question *state) {
    if (state->asked) finish(state, QUESTION_INTERRUPTED, NULL);
}

void terminal_question_resize(struct terminal_question *state) {
    if (state->asked && state->phase != PHASE_WAITING) paint(state, "\033[2J");
}

void terminal_question_stop(struct terminal_question *state) {
    const int64_t deadline = clock_milliseconds() + LAST_REPLY_MILLISECONDS;
    state->has_stopped = true;
    while (state->asked && state->phase == PHASE_SHOWN && !state->reader.is_checked &&
           terminal_read_keys(state->terminal, (int)(deadline - clock_milliseconds())))
        continue;
    terminal_question_withdraw(state);
    loop_cancel(&state->widening);
}
