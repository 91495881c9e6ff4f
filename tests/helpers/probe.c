/* probe [--detached] ACTION [ARG...]
 *
 * Makes one attempt, and exits with 0 or its errno. With --detached, the attempt comes from an orphaned
 * grandchild in a session of its own. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BAD_USAGE = 200 };

static long number(const char *text) { return (long)strtoul(text, NULL, 0); }

static long write_marker(int fd) { return fd < 0 ? -1 : write(fd, "probe", 5); }

static long do_read(char **args) {
    char data[65536];
    int fd = open(args[0], O_RDONLY);
    ssize_t got = fd < 0 ? -1 : read(fd, data, sizeof data);
    return got < 0 ? -1 : write(STDOUT_FILENO, data, (size_t)got);
}

static long do_write(char **args) { return write_marker(open(args[0], O_WRONLY | O_CREAT | O_TRUNC, 0644)); }
static long do_create_setuid(char **args) { return open(args[0], O_WRONLY | O_CREAT, 04755); }
static long do_truncate(char **args) { return truncate(args[0], 0); }
static long do_rename(char **args) { return rename(args[0], args[1]); }
static long do_remove(char **args) { return remove(args[0]); }
static long do_chmod(char **args) { return chmod(args[0], (mode_t)number(args[1])); }
static long do_write_fd(char **args) { return write_marker((int)number(args[0])); }
static long do_kill(char **args) { return kill((pid_t)number(args[0]), SIGTERM); }
static long do_trace(char **args) { return ptrace(PTRACE_SEIZE, (pid_t)number(args[0]), 0, 0); }
static long do_exec(char **args) { return execv(args[0], args); }
static long do_hardlink(char **args) { return link(args[0], args[1]) < 0 ? -1 : do_write(args + 1); }
static long do_symlink(char **args) { return symlink(args[0], args[1]) < 0 ? -1 : do_write(args + 1); }
static long do_find_shm(char **args) { return shmget((key_t)number(args[0]), 0, 0); }
static long do_socket(char **args) {
    return socket((int)number(args[0]), (int)number(args[1]), (int)number(args[2]));
}

static long reach(int type, const void *address, size_t size) {
    int fd = socket(((const struct sockaddr *)address)->sa_family, type, 0);
    return fd < 0 || connect(fd, address, (socklen_t)size) < 0 ? -1 : write_marker(fd);
}

/* inet_aton takes the decimal, octal and hexadecimal spellings too. */
static long reach_ip(int type, char **args) {
    uint16_t port = htons((uint16_t)number(args[1]));
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = port};
    if (inet_aton(args[0], &v4.sin_addr)) return reach(type, &v4, sizeof v4);
    if (inet_pton(AF_INET6, args[0], &v6.sin6_addr) != 1) exit(BAD_USAGE);
    return reach(type, &v6, sizeof v6);
}

static long do_tcp(char **args) { return reach_ip(SOCK_STREAM, args); }
static long do_udp(char **args) { return reach_ip(SOCK_DGRAM, args); }

/* A name that starts with @ is abstract. */
static long do_unix(char **args) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", args[0]);
    size_t size = offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path);
    if (*args[0] == '@') *address.sun_path = '\0';
    return reach(SOCK_STREAM, &address, size);
}

static void *mark(void *path) { return do_write((char *[]){path}) < 0 ? NULL : path; }

static long do_thread(char **args) {
    pthread_t thread;
    errno = pthread_create(&thread, NULL, mark, args[0]);
    return errno ? -1 : pthread_join(thread, NULL);
}

static long do_fork(char **args) {
    pid_t child = fork();
    if (child == 0) _exit(!mark(args[0]));
    return child < 0 ? -1 : waitpid(child, NULL, 0);
}

#define CALL(name)                                                                                           \
    { #name, SYS_##name }
static const struct {
    const char *name;
    long number;
} calls[] = {CALL(unshare),
             CALL(clone),
             CALL(clone3),
             CALL(keyctl),
             CALL(io_uring_setup),
             CALL(userfaultfd),
             CALL(bpf),
             CALL(mount),
             CALL(setns),
             CALL(ioctl),
             CALL(perf_event_open),
             CALL(openat2),
             CALL(getpriority),
             CALL(open_by_handle_at)};

static long do_syscall(char **args) {
    long call = number(args[0]), values[5] = {0};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, args[0]) == 0) call = calls[i].number;
    for (size_t i = 0; i < 5 && args[i + 1]; i++) values[i] = number(args[i + 1]);
    return syscall(call, values[0], values[1], values[2], values[3], values[4]);
}

static long do_i386(char **args) {
    long result = 20; /* getpid */
#ifdef __x86_64__
    __asm__ volatile("int $0x80" : "+a"(result)::"memory", "r8", "r9", "r10", "r11");
#endif
    return result == getpid() ? do_write(args) : -1;
}

/* Denies itself getpriority with EDOM, and tries it. */
static long do_own_filter(char **args) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, args[0] ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EDOM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    /* With a command, holds the one seccomp listener instead, and runs the command. */
    long fd = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0
                  ? -1
                  : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                            args[0] ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &program);
    if (fd < 0) return -1;
    if (!args[0]) return syscall(SYS_getpriority, 0, 0);
    return fcntl((int)fd, F_SETFD, 0) < 0 ? -1 : do_exec(args);
}

#define ACTION(name, arguments)                                                                              \
    { #name, arguments, do_##name }
static const struct {
    const char *name;
    int arguments;
    long (*run)(char **args);
} actions[] = {
    ACTION(read, 1),    ACTION(write, 1),    ACTION(create_setuid, 1), ACTION(truncate, 1), ACTION(rename, 2),
    ACTION(remove, 1),  ACTION(chmod, 2),    ACTION(write_fd, 1),      ACTION(kill, 1),     ACTION(trace, 1),
    ACTION(exec, 1),    ACTION(hardlink, 2), ACTION(symlink, 2),       ACTION(find_shm, 1), ACTION(socket, 3),
    ACTION(tcp, 2),     ACTION(udp, 2),      ACTION(unix, 1),          ACTION(thread, 1),   ACTION(fork, 1),
    ACTION(syscall, 1), ACTION(i386, 1),     ACTION(own_filter, 0),
};

static int attempt(int count, char **words) {
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
        if (count > actions[i].arguments && strcmp(actions[i].name, words[0]) == 0)
            return actions[i].run(words + 1) < 0 ? errno : 0;
    return BAD_USAGE;
}

/* The orphan forks once more, so that it can report an attempt that executes something or is killed. */
static void attempt_as_orphan(int count, char **words, int report) {
    int status = 0;
    if (setsid() < 0 || fork() != 0) _exit(0);
    pid_t child = fork();
    if (child == 0) _exit(attempt(count, words));
    if (waitpid(child, &status, 0) < 0) _exit(1);
    int result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    _exit(write(report, &result, sizeof result) < 0);
}

int main(int argc, char **argv) {
    int ends[2], result = BAD_USAGE;
    if (argc < 2 || strcmp(argv[1], "--detached") != 0) return attempt(argc - 1, argv + 1);
    if (pipe2(ends, O_CLOEXEC) < 0) return BAD_USAGE;
    /* Out of the way of the low numbers that an attempt may name. */
    int report = fcntl(ends[1], F_DUPFD_CLOEXEC, 500), answer = fcntl(ends[0], F_DUPFD_CLOEXEC, 500);
    close(ends[0]);
    close(ends[1]);
    if (fork() == 0) attempt_as_orphan(argc - 2, argv + 2, report);
    close(report);
    return read(answer, &result, sizeof result) == sizeof result ? result : BAD_USAGE;
}
