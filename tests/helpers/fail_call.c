/* fail_call PROCESS N COMMAND...
 *
 * Runs aasm, and makes the Nth system call of one launcher process fail with EIO: 1 is the launcher, 2 is
 * init, and 3 is the program before its exec. Prints the call's name first, and exits with the command's
 * status. PROCESS can also be aasm-netns or aa-proxy, of which the first to start is meant. */
#include "backends/linux/seccomp/policy_filter.h"
#include "base/fd.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNSUPPORTED = 77, LAUNCHER = 1, KNOWN_PROCESSES = 4 };

#ifdef __x86_64__
struct tracer {
    pid_t pids[KNOWN_PROCESSES]; /* the supervisor, and then the launcher's in order of birth */
    long victim, countdown;
    const char *name; /* of the victim, if it has no number */
    pid_t named;
    uint64_t first_own_call;
    bool counting, failing, in_runtime;
};

static bool has_name(pid_t pid, const char *name) {
    ARENA_SCOPE;
    const char *comm = file_text(text_format("/proc/%d/comm", pid), 64);
    return comm && text_equal(text_trim(comm), name);
}

static long number_of(struct tracer *tracer, pid_t pid) {
    for (long i = 0; i < KNOWN_PROCESSES; i++) {
        if (!tracer->pids[i] && has_name(pid, "aasm-launch")) tracer->pids[i] = pid;
        if (tracer->pids[i] == pid) return i;
    }
    return KNOWN_PROCESSES;
}

static bool is_named(struct tracer *tracer, pid_t pid, int status) {
    if (!tracer->named && status >> 16 == PTRACE_EVENT_EXEC && has_name(pid, tracer->name))
        tracer->named = pid;
    return pid == tracer->named;
}

/* glibc 2.41 saves the signal mask around a fork, and trusts that to work, as it always does. */
static bool can_fail(uint64_t call, const uint64_t *arguments) {
    bool saves_mask = call == SYS_rt_sigprocmask && arguments[0] == SIG_BLOCK && arguments[2];
    return call != SYS_exit && call != SYS_exit_group && call != SYS_umask && !saves_mask;
}

static void on_call(struct tracer *tracer, pid_t pid) {
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call);
    if (tracer->failing) ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.rax), (long)-EIO);
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr == tracer->first_own_call)
        tracer->in_runtime = false;
    tracer->failing = !tracer->in_runtime && call.op == PTRACE_SYSCALL_INFO_ENTRY &&
                      can_fail(call.entry.nr, call.entry.args) && --tracer->countdown == 0;
    if (!tracer->failing) return;
    dprintf(STDOUT_FILENO, "failed %s\n", syscall_name((int)call.entry.nr));
    ptrace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.orig_rax), -1L);
}

static int trace(struct tracer *tracer) {
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status) && pid == tracer->pids[0]) break;
        if (!WIFSTOPPED(status)) continue;
        bool victim = tracer->name ? is_named(tracer, pid, status) : number_of(tracer, pid) == tracer->victim;
        long signal = WSTOPSIG(status);
        /* The launcher's code starts at its exec, and the program's own code at the next. */
        if (victim && status >> 16 == PTRACE_EVENT_EXEC)
            tracer->counting = tracer->victim == LAUNCHER || tracer->name;
        if (victim && tracer->counting && signal == (SIGTRAP | 0x80)) on_call(tracer, pid);
        bool stepping = victim && tracer->counting && (tracer->countdown > 0 || tracer->failing);
        ptrace(stepping ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0,
               (signal & 0x7f) == SIGTRAP || signal == SIGSTOP ? 0 : signal);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
}

int main(int argc, char **argv) {
    if (argc < 4) return STATUS_USAGE;
    struct tracer tracer = {.victim = strtol(argv[1], NULL, 10), .countdown = strtol(argv[2], NULL, 10)};
    tracer.counting = tracer.victim != LAUNCHER;
    tracer.name = tracer.victim ? NULL : argv[1];
    tracer.first_own_call = !tracer.name                          ? SYS_socketpair
                            : text_equal(tracer.name, "aa-proxy") ? SYS_recvmsg
                                                                  : SYS_ioctl;
#ifdef __SANITIZE_ADDRESS__
    /* The sanitizer's own start-up spins on a failed call, so counting starts at our own first. */
    tracer.in_runtime = tracer.victim == LAUNCHER || tracer.name;
#endif
    pid_t child = tracer.pids[0] = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0) execv(argv[3], argv + 3);
        _exit(STATUS_NOT_FOUND);
    }
    waitpid(child, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0,
           PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
               PTRACE_O_TRACEEXEC);
    ptrace(PTRACE_CONT, child, 0, 0);
    return trace(&tracer);
}
#else
int main(void) { return UNSUPPORTED; }
#endif
