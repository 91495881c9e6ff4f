#include "runner/run/terminal.h"

#include "base/fd.h"

#include <fcntl.h>
#include <signal.h>

enum { SOURCE_KEYBOARD, SOURCE_TREE };
/* More than a pty can buffer, so that a job which keeps printing cannot prolong a drain. */
enum { MAX_DRAIN_READS = 64 };
/* How long other programs have to read a typed line before it is taken to be meant for ours. */
enum { CLAIM_MILLISECONDS = 50 };

unsigned terminal_find(void) {
    unsigned fds = 0, first = 0;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        unsigned device = 0;
        if (!isatty(fd) || ioctl(fd, TIOCGDEV, &device) < 0) continue;
        if (!fds) first = device;
        if (device == first) fds |= 1U << fd;
    }
    return fds;
}

static int first_usable(unsigned fds, int unusable_mode) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fds >> fd & 1 && (fcntl(fd, F_GETFL) & O_ACCMODE) != unusable_mode) return fd;
    return -1;
}

static int any_end(const struct terminal *terminal) {
    return terminal->input >= 0 ? terminal->input : terminal->output;
}

/* A terminal that is not our controlling one has no job control to defer to. */
static bool in_foreground(const struct terminal *terminal) {
    pid_t group = tcgetpgrp(terminal->input);
    return group < 0 ? errno == ENOTTY : group == getpgrp();
}

void terminal_open(struct terminal *terminal, unsigned fds, struct console *console) {
    struct stat out;
    *terminal = (struct terminal){
        .input = first_usable(fds, O_WRONLY), .output = first_usable(fds, O_RDONLY), .master = -1};
    if (!fds) return;
    terminal->shares_screen =
        fstat(STDOUT_FILENO, &out) == 0 && (S_ISFIFO(out.st_mode) || S_ISSOCK(out.st_mode));
    terminal->wanted = fds & 1U << STDIN_FILENO && !terminal->shares_screen;
    tcgetattr(any_end(terminal), &console->modes);
    ioctl(any_end(terminal), TIOCGWINSZ, &console->size);
    bool foreground = in_foreground(terminal);
    console->foreground = terminal->wanted && foreground;
    /* From the background, the modes are those of the shell's line editor, or of some other job. */
    if (foreground) return;
    console->modes.c_iflag |= ICRNL;
    console->modes.c_oflag |= OPOST | ONLCR;
    console->modes.c_lflag |= ICANON | ECHO | ISIG | IEXTEN;
}

/* An end-of-file that was typed ahead would be lost in the switch to raw mode. */
static void take_typed_lines(struct terminal *terminal) {
    struct pollfd keyboard = {terminal->input, POLLIN, 0};
    while (terminal->saved.c_lflag & ICANON && terminal->key_count < sizeof terminal->keys - 1 &&
           poll(&keyboard, 1, 0) == 1 && keyboard.revents == POLLIN) {
        ssize_t got = read(terminal->input, terminal->keys + terminal->key_count,
                           sizeof terminal->keys - 1 - terminal->key_count);
        if (got < 0) return;
        terminal->key_count += (size_t)got;
        if (!got || terminal->keys[terminal->key_count - 1] != '\n')
            terminal->keys[terminal->key_count++] = terminal->saved.c_cc[VEOF];
    }
}

static bool same_modes(const struct termios *a, const struct termios *b) {
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag;
}

bool terminal_hold(struct terminal *terminal) {
    struct termios current;
    if (terminal->master < 0 || !in_foreground(terminal) || tcgetattr(terminal->input, &current) < 0)
        return terminal->holding = false;
    if (terminal->holding && same_modes(&current, &terminal->raw)) return true;
    terminal->saved = terminal->raw = current;
    take_typed_lines(terminal);
    cfmakeraw(&terminal->raw);
    terminal->raw.c_cflag = current.c_cflag;
    if (terminal->shares_screen) terminal->raw.c_oflag = current.c_oflag;
    terminal_resize(terminal);
    return terminal->holding = tcsetattr(terminal->input, TCSADRAIN, &terminal->raw) == 0;
}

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

static void write_screen(const struct terminal *terminal, const char *text, size_t length) {
    struct pollfd screen = {terminal->output, POLLOUT, 0};
    while (length) {
        ssize_t wrote = write(terminal->output, text, length);
        /* Another program may have left the terminal non-blocking. */
        if (wrote < 0 && (errno != EAGAIN || poll(&screen, 1, -1) < 0)) return;
        text += wrote > 0 ? wrote : 0;
        length -= wrote > 0 ? (size_t)wrote : 0;
    }
}

static bool show_output(struct terminal *terminal) {
    char text[TERMINAL_BUFFER];
    ssize_t got = read(terminal->master, text, sizeof text);
    if (got <= 0) return false;
    bool doubled = adds_returns(terminal->output) && adds_returns(terminal->master);
    write_screen(terminal, text, doubled ? drop_added_returns(text, (size_t)got) : (size_t)got);
    return true;
}

void terminal_release(struct terminal *terminal) {
    struct termios current;
    for (int i = 0; i < MAX_DRAIN_READS && terminal->master >= 0 && show_output(terminal); i++) continue;
    /* Modes that are no longer ours belong to whoever set them, such as a second run that ended first. */
    if (terminal->holding && in_foreground(terminal) && tcgetattr(terminal->input, &current) == 0 &&
        same_modes(&current, &terminal->raw))
        tcsetattr(terminal->input, TCSADRAIN, &terminal->saved);
    terminal->holding = false;
}

void terminal_close(struct terminal *terminal) {
    terminal_release(terminal);
    fd_drop(&terminal->master);
}

void terminal_resize(const struct terminal *terminal) {
    struct winsize size;
    if (terminal->master >= 0 && ioctl(any_end(terminal), TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

/* A pager in the same pipeline would have turned line editing off. */
static bool may_be_typed_for_us(const struct terminal *terminal) {
    struct termios modes;
    return !terminal->holding && terminal->master >= 0 && terminal->input == STDIN_FILENO &&
           in_foreground(terminal) && tcgetattr(terminal->input, &modes) == 0 && modes.c_lflag & ICANON;
}

bool terminal_has_unclaimed_line(const struct terminal *terminal,
                                 const struct pollfd sources[TERMINAL_SOURCES]) {
    struct pollfd keyboard = {terminal->input, POLLIN, 0};
    if (terminal->holding || !sources[SOURCE_KEYBOARD].revents) return false;
    poll(NULL, 0, CLAIM_MILLISECONDS);
    return may_be_typed_for_us(terminal) && poll(&keyboard, 1, 0) == 1;
}

void terminal_sources(const struct terminal *terminal, struct pollfd sources[TERMINAL_SOURCES]) {
    bool listening =
        terminal->holding ? terminal->key_count < sizeof terminal->keys : may_be_typed_for_us(terminal);
    sources[SOURCE_KEYBOARD] = (struct pollfd){listening ? terminal->input : -1, POLLIN, 0};
    sources[SOURCE_TREE] =
        (struct pollfd){terminal->master, (short)(POLLIN | (terminal->key_count ? POLLOUT : 0)), 0};
}

static void read_keys(struct terminal *terminal) {
    unsigned char *keys = terminal->keys + terminal->key_count;
    ssize_t got = read(terminal->input, keys, sizeof terminal->keys - terminal->key_count);
    if (got < 0 && errno == EAGAIN) return;
    if (got <= 0) {
        /* The caller's terminal has hung up, and closing the master hangs up the tree's. */
        terminal_close(terminal);
        return;
    }
    terminal->key_count += (size_t)got;
    terminal->last_signal_key = memchr(keys, terminal->saved.c_cc[VINTR], (size_t)got)   ? SIGINT
                                : memchr(keys, terminal->saved.c_cc[VSUSP], (size_t)got) ? SIGTSTP
                                                                                         : 0;
}

static void pass_keys(struct terminal *terminal) {
    ssize_t wrote = write(terminal->master, terminal->keys, terminal->key_count);
    if (wrote <= 0) return;
    terminal->key_count -= (size_t)wrote;
    memmove(terminal->keys, terminal->keys + wrote, terminal->key_count);
}

void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_SOURCES]) {
    if (sources[SOURCE_KEYBOARD].revents && terminal->holding) read_keys(terminal);
    if (terminal->master < 0) return;
    if (terminal->key_count) pass_keys(terminal);
    if (sources[SOURCE_TREE].revents & ~POLLOUT && !show_output(terminal) && errno != EAGAIN)
        terminal_close(terminal);
}
