/* The sandbox gets its own session, so that it can never reach the caller's terminal. */
#include "backends/linux/launch/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <termios.h>

static bool copy_modes_and_size(const struct launch_plan *plan, int terminal) {
    struct termios modes;
    struct winsize size;
    errno = EINVAL;
    if (plan->terminal_modes.length != sizeof modes || plan->terminal_size.length != sizeof size)
        return false;
    memcpy(&modes, plan->terminal_modes.data, sizeof modes);
    memcpy(&size, plan->terminal_size.data, sizeof size);
    /* A serial line's framing means nothing to a pty, which would reject it. */
    modes.c_cflag = (modes.c_cflag & ~(tcflag_t)(CSIZE | PARENB)) | CS8 | CREAD;
    return tcsetattr(terminal, TCSANOW, &modes) == 0 && ioctl(terminal, TIOCSWINSZ, &size) == 0;
}

static bool set_up_terminal(const struct launch_plan *plan, int terminal) {
    if (!copy_modes_and_size(plan, terminal)) return false;
    if (ioctl(terminal, TIOCSCTTY, 0) < 0) return false;
    return !plan->switch_account || fchown(terminal, plan->uid, plan->gid) == 0;
}

bool open_terminal(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    if (!plan->terminal_fds) return true;
    SCOPED_FD master = open(launch->is_subreaper ? "/dev/ptmx" : "/dev/pts/ptmx",
                            O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 || unlockpt(master) < 0) return error_set(err, errno, "open a pty");
    int terminal = launch->terminal = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || !set_up_terminal(plan, terminal)) return error_set(err, errno, "set up the pty");
    for (int fd = 0; fd < (int)sizeof plan->terminal_fds * CHAR_BIT; fd++)
        if (plan->terminal_fds >> fd & 1 && dup2(terminal, fd) < 0) return error_set(err, errno, "dup2");
    return send_message(launch, MESSAGE_TERMINAL, 0, master) || error_set(err, errno, "send the pty");
}

/* An exec is sent one if the sandbox has no devpts of its own. */
bool open_or_adopt_terminal(struct launch *launch, struct error *err) {
    if (launch->terminal < 0) return open_terminal(launch, err);
    return set_up_terminal(&launch->plan, launch->terminal) || error_set(err, errno, "set up the pty");
}

bool open_session(struct launch *launch, struct error *err) {
    (void)launch;
    return setsid() >= 0 || error_set(err, errno, "setsid");
}

/* With init in another group of the same session, this one is not orphaned, and so Ctrl-Z can stop it. */
bool join_process_group(struct launch *launch, struct error *err) {
    if (setpgid(0, 0) < 0) return error_set(err, errno, "setpgid");
    if (launch->terminal < 0) return true;
    /* Stopping is how a background program asks for the keyboard, and a shell ignores these inside $(...). */
    if (signal(SIGTTIN, SIG_DFL) == SIG_ERR || signal(SIGTTOU, SIG_DFL) == SIG_ERR)
        return error_set(err, errno, "job control signals");
    if (!launch->plan.foreground) return true;
    return tcsetpgrp(launch->terminal, getpgrp()) == 0 || error_set(err, errno, "take the terminal");
}
