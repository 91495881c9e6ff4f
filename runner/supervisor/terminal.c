#include "runner/supervisor/terminal.h"

#include "base/fd.h"
#include "runner/supervisor/terminal_answer.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

/* No event says that we have come to the foreground, or that a pager has left the terminal, so that is
 * polled. */
enum { RECHECK_MILLISECONDS = 200 };
/* How long other programs have to read a typed line before it is taken to be meant for ours. */
enum { CLAIM_MILLISECONDS = 50 };

/* Diverted keys are read only while the program's queue has room for all that their handler may send. */
enum { DIVERTED_READ_BYTES = 512, DIVERTED_ROOM = DIVERTED_READ_BYTES + MAX_READER_HELD_BYTES };

/* The bits of `terminal_fds`. */
enum { MAX_RELAYED_FD = 31 };

/* 0 if it is no terminal. */
static unsigned device_of(int fd) {
    unsigned device = 0;
    return isatty(fd) && ioctl(fd, TIOCGDEV, &device) == 0 ? device : 0;
}

static bool is_controlling(int fd) { return tcgetsid(fd) == getsid(0); }

/* Of two terminals, the caller's is the controlling one, or else the one that gets the output. */
unsigned terminal_find(void) {
    const unsigned devices[] = {device_of(STDIN_FILENO), device_of(STDOUT_FILENO), device_of(STDERR_FILENO)};
    unsigned fds = 0, chosen = 0;
    for (int fd = STDERR_FILENO; fd >= 0; fd--)
        if (devices[fd] && devices[fd] != chosen && (!chosen || is_controlling(fd))) chosen = devices[fd];
    for (int fd = 0; fd <= STDERR_FILENO && chosen; fd++) fds |= (unsigned)(devices[fd] == chosen) << fd;
    return fds;
}

bool terminal_find_kept(struct stdio *stdio, struct error *err) {
    EACH (fd, &stdio->fds) {
        unsigned device = fd->ours > STDERR_FILENO ? device_of(fd->ours) : 0;
        if (!device) continue;
        bool is_relayed = stdio->terminal_fds && device == device_of(__builtin_ctz(stdio->terminal_fds));
        if (is_relayed && fd->ours <= MAX_RELAYED_FD)
            stdio->terminal_fds |= 1U << fd->ours;
        else if ((is_relayed || is_controlling(fd->ours)) &&
                 (fcntl(fd->ours, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return error_set(
                err, 0, "--keep-fd %d is your terminal, which the program may reach only through aasm; %s",
                fd->ours,
                is_relayed ? "use a number below 32" : "leave stdin, stdout or stderr on the terminal too");
    }
    return true;
}

static int first_usable(unsigned fds, int unusable_mode) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fds >> fd & 1 && (fcntl(fd, F_GETFL) & O_ACCMODE) != unusable_mode) return fd;
    return -1;
}

static int any_end(const struct terminal *terminal) {
    return terminal->input >= 0 ? terminal->input : terminal->screen;
}

/* A terminal that is not our controlling one has no job control to defer to. */
bool terminal_in_foreground(const struct terminal *terminal) {
    pid_t group = tcgetpgrp(terminal->input);
    return group < 0 ? errno == ENOTTY : group == getpgrp();
}

void terminal_init(struct terminal *terminal, struct stdio *stdio, struct terminal_handlers handlers) {
    unsigned fds = stdio->terminal_fds;
    struct stat out;
    *terminal = (struct terminal){.input = first_usable(fds, O_WRONLY),
                                  .screen = first_usable(fds, O_RDONLY),
                                  .master = -1,
                                  .output = TERMINAL_OUTPUT_NONE,
                                  .handlers = handlers};
    if (!fds) return;
    terminal->shares_screen =
        fstat(STDOUT_FILENO, &out) == 0 && (S_ISFIFO(out.st_mode) || S_ISSOCK(out.st_mode));
    terminal->wanted = fds & 1U << STDIN_FILENO && !terminal->shares_screen;
    tcgetattr(any_end(terminal), &stdio->modes);
    ioctl(any_end(terminal), TIOCGWINSZ, &stdio->size);
    bool foreground = terminal_in_foreground(terminal);
    stdio->foreground = terminal->starts_in_foreground = terminal->wanted && foreground;
    /* From the background, the modes are those of the shell's line editor, or of some other job. */
    if (foreground) return;
    stdio->modes.c_iflag |= ICRNL;
    stdio->modes.c_oflag |= OPOST | ONLCR;
    stdio->modes.c_lflag |= ICANON | ECHO | ISIG | IEXTEN;
}

/* A pager in the same pipeline would have turned line editing off. */
static bool may_be_typed_for_us(const struct terminal *terminal) {
    struct termios modes;
    return terminal_in_foreground(terminal) && tcgetattr(terminal->input, &modes) == 0 &&
           modes.c_lflag & ICANON;
}

static void on_keys(void *owner);
static void on_diverted_keys(void *owner);
static void on_line(void *owner);
static void on_room_for_keys(void *owner);

/* Makes the loop wait for what the present state calls for. */
static void rewatch(void *owner) {
    struct terminal *terminal = owner;
    struct loop *loop = terminal->loop;
    bool open = terminal->master >= 0, has_room = terminal->key_count < sizeof terminal->keys;
    loop_when_writable(loop, &terminal->room_for_keys, terminal->key_count ? terminal->master : -1,
                       on_room_for_keys, terminal);
    if (open && terminal->diverted)
        loop_when_readable(loop, &terminal->keyboard,
                           terminal->key_count + DIVERTED_ROOM <= sizeof terminal->keys ? terminal->input
                                                                                        : -1,
                           on_diverted_keys, terminal);
    else if (open && terminal->holding && has_room)
        loop_when_readable(loop, &terminal->keyboard, terminal->input, on_keys, terminal);
    else if (!open || terminal->holding || terminal->input != STDIN_FILENO)
        loop_cancel(&terminal->keyboard);
    else if (may_be_typed_for_us(terminal))
        loop_when_readable(loop, &terminal->keyboard, terminal->input, on_line, terminal);
    else
        loop_after(loop, &terminal->keyboard, RECHECK_MILLISECONDS, rewatch, terminal);
}

static void on_line_aged(void *owner) {
    struct terminal *terminal = owner;
    if (may_be_typed_for_us(terminal) && poll(&(struct pollfd){terminal->input, POLLIN, 0}, 1, 0) == 1) {
        terminal->wanted = true;
        terminal->handlers.on_unclaimed_line(terminal->handlers.owner);
    }
    rewatch(terminal);
}

static void on_line(void *owner) {
    struct terminal *terminal = owner;
    loop_after(terminal->loop, &terminal->keyboard, CLAIM_MILLISECONDS, on_line_aged, terminal);
}

/* For keys that have been put at the end of the queue. */
static void accept_keys(struct terminal *terminal, size_t count) {
    const unsigned char *keys = terminal->keys + terminal->key_count;
    terminal->key_count += count;
    terminal->last_signal_key = memchr(keys, terminal->saved.c_cc[VINTR], count)   ? SIGINT
                                : memchr(keys, terminal->saved.c_cc[VSUSP], count) ? SIGTSTP
                                                                                   : 0;
    on_room_for_keys(terminal);
}

void terminal_send_keys(struct terminal *terminal, const struct buffer *keys) {
    size_t room = sizeof terminal->keys - terminal->key_count,
           count = keys->length < room ? keys->length : room;
    if (!count) return;
    memcpy(terminal->keys + terminal->key_count, keys->data, count);
    accept_keys(terminal, count);
}

static bool read_diverted(struct terminal *terminal) {
    unsigned char keys[DIVERTED_READ_BYTES];
    ssize_t got = read(terminal->input, keys, sizeof keys);
    if (got > 0) terminal->diverted(terminal->diverted_owner, keys, (size_t)got);
    return got > 0 || (got < 0 && errno == EAGAIN);
}

static void on_diverted_keys(void *owner) {
    if (!read_diverted(owner)) terminal_hang_up(owner);
}

bool terminal_read_keys(struct terminal *terminal, int milliseconds) {
    return milliseconds > 0 && terminal_in_foreground(terminal) &&
           poll(&(struct pollfd){terminal->input, POLLIN, 0}, 1, milliseconds) == 1 &&
           read_diverted(terminal);
}

void terminal_divert_keys(struct terminal *terminal, key_handler *handler, void *owner) {
    terminal->diverted = handler;
    terminal->diverted_owner = owner;
    rewatch(terminal);
}

static void on_keys(void *owner) {
    struct terminal *terminal = owner;
    unsigned char *keys = terminal->keys + terminal->key_count;
    ssize_t got = read(terminal->input, keys, sizeof terminal->keys - terminal->key_count);
    if (got < 0 && errno == EAGAIN) return;
    if (got > 0)
        accept_keys(terminal, (size_t)got);
    else
        terminal_hang_up(terminal);
}

/* Once the sandbox's side is closed, keys have nowhere to go. */
static void on_room_for_keys(void *owner) {
    struct terminal *terminal = owner;
    ssize_t wrote = write(terminal->master, terminal->keys, terminal->key_count);
    size_t done = wrote >= 0 ? (size_t)wrote : errno == EAGAIN ? 0 : terminal->key_count;
    terminal->key_count -= done;
    memmove(terminal->keys, terminal->keys + done, terminal->key_count);
    rewatch(terminal);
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

/* TCSANOW, since TCSADRAIN would wait for a terminal that nobody reads. */
static bool make_raw(struct terminal *terminal) {
    struct termios current;
    if (terminal->master < 0 || !terminal_in_foreground(terminal) || tcgetattr(terminal->input, &current) < 0)
        return false;
    if (terminal->holding && same_modes(&current, &terminal->raw)) return true;
    terminal->saved = terminal->raw = current;
    take_typed_lines(terminal);
    cfmakeraw(&terminal->raw);
    terminal->raw.c_cflag = current.c_cflag;
    if (terminal->shares_screen) terminal->raw.c_oflag = current.c_oflag;
    terminal_resize(terminal);
    return tcsetattr(terminal->input, TCSANOW, &terminal->raw) == 0;
}

bool terminal_hold(struct terminal *terminal) {
    terminal->holding = make_raw(terminal);
    rewatch(terminal);
    return terminal->holding;
}

void terminal_release(struct terminal *terminal) {
    struct termios current;
    /* Modes that are no longer ours belong to whoever set them, such as a second run that ended first. */
    if (terminal->holding && terminal_in_foreground(terminal) && tcgetattr(terminal->input, &current) == 0 &&
        same_modes(&current, &terminal->raw))
        tcsetattr(terminal->input, TCSANOW, &terminal->saved);
    terminal->holding = false;
    rewatch(terminal);
}

bool terminal_attach(struct terminal *terminal, struct loop *loop, struct error *err) {
    terminal->loop = loop;
    return terminal->master < 0 ||
           terminal_output_start(&terminal->output, terminal->master, terminal->screen, err);
}

bool terminal_start(struct terminal *terminal) {
    rewatch(terminal);
    bool as_planned = !terminal->starts_in_foreground || terminal_hold(terminal);
    terminal_output_begin(&terminal->output);
    return as_planned;
}

void terminal_resize(const struct terminal *terminal) {
    struct winsize size;
    if (terminal->master < 0 || ioctl(any_end(terminal), TIOCGWINSZ, &size) < 0) return;
    if (terminal->is_narrowed && size.ws_col > 1) size.ws_col--;
    ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_narrow(struct terminal *terminal, bool is_narrowed) {
    if (terminal->is_narrowed == is_narrowed) return;
    terminal->is_narrowed = is_narrowed;
    terminal_resize(terminal);
}

static void on_flushed(void *owner) {
    struct terminal *terminal = owner;
    loop_cancel(&terminal->flushed);
    terminal_output_flushed(&terminal->output);
    terminal->handlers.on_flushed(terminal->handlers.owner);
}

bool terminal_flush(struct terminal *terminal) {
    if (terminal->flushed.event) return true;
    if (!terminal_output_flush(&terminal->output)) return false;
    loop_when_readable(terminal->loop, &terminal->flushed, terminal->output.control, on_flushed, terminal);
    return true;
}

void terminal_resume(const struct terminal *terminal) {
    pid_t group = tcgetpgrp(terminal->screen);
    if (group < 0 || group == getpgrp()) terminal_output_resume(&terminal->output);
}

void terminal_hang_up(struct terminal *terminal) {
    loop_cancel(&terminal->flushed);
    terminal_output_end(&terminal->output);
    fd_drop(&terminal->master);
    terminal_release(terminal);
}

bool terminal_drain(struct terminal *terminal, int seconds) {
    loop_cancel(&terminal->flushed);
    return terminal_output_join(&terminal->output, seconds);
}
