#include "backends/linux/file_mediator/tracee.h"

#include "backends/linux/file_mediator/mediator.h"
#include "base/fd.h"

#include <elf.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { SYSCALL_STOP = SIGTRAP | 0x80, EVENT_SHIFT = 16, ATTACH_SECONDS = 2 };

typedef struct user_regs_struct registers;

#if defined(__x86_64__)
static registers calling_prctl(registers set, uint64_t address) {
    set.rip = address - 2;
    set.orig_rax = (uint64_t)-1; /* or the kernel might restart the call that it was in */
    set.rax = SYS_prctl;
    set.rdi = PR_SET_DUMPABLE;
    set.rsi = 1;
    return set;
}
#elif defined(__aarch64__)
static registers calling_prctl(registers set, uint64_t address) {
    set.pc = address - 4;
    set.regs[8] = SYS_prctl;
    set.regs[0] = PR_SET_DUMPABLE;
    set.regs[1] = 1;
    return set;
}
#else
#error "write calling_prctl for this architecture"
#endif

static bool request(int what, pid_t thread, uintptr_t address, uintptr_t data) {
    return syscall(SYS_ptrace, what, thread, address, data) == 0;
}

static sigjmp_buf attaching;

static void give_up(int signal) { siglongjmp(attaching, signal); }

/* Attaching waits for an execve in another thread, which waits for us to reap the threads that we trace. The
 * kernel restarts the call after any handler that returns. */
bool tracee_attach(pid_t thread) {
    const uintptr_t options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                              PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    if (sigsetjmp(attaching, 1)) return false;
    if (signal(SIGALRM, give_up) == SIG_ERR || sigprocmask(SIG_UNBLOCK, &timer, NULL) < 0) return false;
    alarm(ATTACH_SECONDS);
    bool attached = request(PTRACE_SEIZE, thread, 0, options);
    alarm(0);
    sigprocmask(SIG_BLOCK, &timer, NULL);
    return attached;
}

bool tracee_interrupt(pid_t thread) { return request(PTRACE_INTERRUPT, thread, 0, 0); }

static bool await_child_signal(int signals) {
    struct signalfd_siginfo signal;
    struct pollfd sources[] = {{signals, POLLIN, 0}, {file_mediator.launch_channel, POLLRDHUP, 0}};
    return TEMP_FAILURE_RETRY(poll(sources, COUNT(sources), -1)) > 0 && !sources[1].revents &&
           read(signals, &signal, sizeof signal) > 0;
}

/* Exits are left for init's own loop, which gets a SIGCHLD for any that we took. */
bool tracee_await_stop(pid_t thread, int *status) {
    siginfo_t stop = {0};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    SCOPED_FD signals = signalfd(-1, &child, SFD_CLOEXEC);
    while (signals >= 0 && waitid(P_PID, (id_t)thread, &stop, WSTOPPED | WNOHANG | __WALL) == 0 &&
           !stop.si_pid && await_child_signal(signals))
        continue;
    kill(getpid(), SIGCHLD);
    *status = W_STOPCODE(stop.si_status);
    return stop.si_pid;
}

static int signal_to_deliver(int status) {
    return status >> EVENT_SHIFT || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
}

static bool run_to_next_stop(int how, pid_t thread, int *status) {
    return request(how, thread, 0, (uintptr_t)signal_to_deliver(*status)) &&
           tracee_await_stop(thread, status);
}

/* It ends in the kind of stop that it began in, after which the kernel restarts an interrupted call. */
static bool run_one_call(pid_t thread, int *status) {
    for (int stops = 0; stops < 2; stops += WSTOPSIG(*status) == SYSCALL_STOP)
        if (!run_to_next_stop(PTRACE_SYSCALL, thread, status)) return false;
    return tracee_interrupt(thread) && run_to_next_stop(PTRACE_CONT, thread, status);
}

static bool transfer(int what, pid_t thread, registers *set) {
    return request(what, thread, NT_PRSTATUS, (uintptr_t) & (struct iovec){set, sizeof *set});
}

static bool transfer_mask(int what, pid_t thread, uint64_t *mask) {
    return request(what, thread, sizeof *mask, (uintptr_t)mask);
}

/* Signals are blocked meanwhile, so that no handler runs on our registers. */
static bool call_prctl(pid_t thread, uint64_t address, int *status) {
    registers saved = {0};
    uint64_t mask = 0, all = UINT64_MAX;
    if (!transfer(PTRACE_GETREGSET, thread, &saved) || !transfer_mask(PTRACE_GETSIGMASK, thread, &mask))
        return false;
    registers ours = calling_prctl(saved, address);
    if (!transfer_mask(PTRACE_SETSIGMASK, thread, &all) || !transfer(PTRACE_SETREGSET, thread, &ours))
        return false;
    if (!run_one_call(thread, status)) return false;
    return transfer(PTRACE_SETREGSET, thread, &saved) && transfer_mask(PTRACE_SETSIGMASK, thread, &mask);
}

bool tracee_make_dumpable(pid_t thread, uint64_t address, int *status) {
    if (call_prctl(thread, address, status)) return true;
    request(PTRACE_KILL, thread, 0, 0);
    return false;
}

bool tracee_is_stopped(pid_t thread) {
    unsigned long message = 0;
    return request(PTRACE_GETEVENTMSG, thread, 0, (uintptr_t)&message);
}

bool tracee_is_group_stop(int status) {
    return status >> EVENT_SHIFT == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
}

void tracee_resume(pid_t thread, int status) {
    request(tracee_is_group_stop(status) ? PTRACE_LISTEN : PTRACE_CONT, thread, 0,
            (uintptr_t)signal_to_deliver(status));
}

void tracee_detach(pid_t thread, int status) {
    request(PTRACE_DETACH, thread, 0, (uintptr_t)signal_to_deliver(status));
}
