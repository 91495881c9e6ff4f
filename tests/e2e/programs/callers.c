/* callers CASE PATH: an ordinary dynamic program that tries PATH in ways that are hard on a shim. The tests
 * build it with several C libraries and with sanitizers.
 *
 *   calls     prints the result and errno of many libc calls, each on PATH/NAME-OF-THE-CALL
 *   closed    closes every descriptor and allows itself no more
 *   signals   from a signal handler that interrupts the same calls, on a small stack
 *   forks     from the children of a process whose threads are doing the same
 *   filtered  under its own filter, which kills it for any call that it does not make itself
 *   inherited in a program that it executes under such a filter
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *base;
static char path[4096];

static const char *named(const char *name) {
    snprintf(path, sizeof path, "%s/%s", base, name);
    errno = EDOM;
    return path;
}

static void show(const char *name, long result) { printf("%s %d %d\n", name, result < 0 ? -1 : 0, errno); }

#define TRY(name, call) show(name, (named(name), (call)))

static int calls(void) {
    volatile int flags = O_RDONLY; /* unknown to the compiler, so that a fortified build calls __open_2 */
    char *argv[] = {"x", NULL};
    struct stat status;
    pid_t child = 0;
    int top = open("/", O_RDONLY | O_DIRECTORY);
    TRY("open", open(path, O_RDONLY));
    TRY("fortified", open(path, flags));
    TRY("openat", openat(top, path + 1, flags));
    TRY("fopen", fopen(path, "r") ? 0 : -1);
    TRY("opendir", opendir(path) ? 0 : -1);
    TRY("stat", stat(path, &status));
    TRY("fstatat", fstatat(top, path + 1, &status, 0));
    TRY("access", access(path, R_OK));
    TRY("creat", creat(path, 0600));
    TRY("chmod", chmod(path, 0700));
    TRY("mkdir", mkdir(path, 0700));
    TRY("unlink", unlinkat(AT_FDCWD, path, 0));
    TRY("rename", rename(path, path));
    TRY("execv", execv(path, argv));
    TRY("execle", execle(path, "x", "y", (char *)NULL, environ));
    TRY("execlp", execlp(path, "x", (char *)NULL));
    TRY("spawn", -posix_spawn(&child, path, NULL, NULL, argv, environ));
    TRY("realpath", realpath(path, NULL) ? 0 : -1);
    TRY("syscall", syscall(SYS_openat, AT_FDCWD, path, O_RDONLY));
    const char *unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRY("fault", access(unreadable, R_OK));
    TRY("fault", execv(unreadable, argv));
    return 0;
}

static int closed(void) {
    for (int fd = 0; fd < 1024; fd++) close(fd);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    return access(base, R_OK) == 0 || errno != ENOENT;
}

static volatile sig_atomic_t handled;

static void on_alarm(int signal) {
    int saved = errno;
    (void)signal;
    if (open(base, O_RDONLY) >= 0 || errno != ENOENT) _exit(1);
    handled++;
    errno = saved;
}

static int signals(void) {
    static char stack[16 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (handled < 1000)
        if (access(base, R_OK) == 0 || errno != ENOENT) return 1;
    return 0;
}

static void *churn(void *unused) {
    for (int i = 0; i < 20000; i++)
        if (access(base, R_OK) == 0) break;
    return unused;
}

static int forks(void) {
    pthread_t thread;
    int status = pthread_create(&thread, NULL, churn, NULL);
    for (int i = 0; i < 100 && !status; i++) {
        if (!fork()) _exit(open(base, O_RDONLY) >= 0);
        wait(&status);
    }
    return status || pthread_join(thread, NULL);
}

/* Classic BPF, spelt out because not every C library has the kernel's headers. */
struct step {
    uint16_t code;
    uint8_t if_so, if_not;
    uint32_t value;
};

struct filter {
    unsigned short length;
    struct step *code;
};

static int filtered(void) {
    struct step code[] = {{0x20, 0, 0, 0},
                          {0x15, 2, 0, SYS_openat},
                          {0x15, 1, 0, SYS_exit_group},
                          {0x06, 0, 0, 0x80000000},
                          {0x06, 0, 0, 0x7fff0000}};
    struct filter program = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_seccomp, 1, 0, &program) < 0) return 2;
    _exit(openat(AT_FDCWD, "relative", O_RDONLY) >= 0 || openat(AT_FDCWD, base, O_RDONLY) >= 0);
}

/* A filter outlives exec, so the next program must not be killed for a call of the shim's either. */
static int inherited(void) {
    struct step code[] = {
        {0x20, 0, 0, 0}, {0x15, 0, 1, SYS_getcwd}, {0x06, 0, 0, 0x80000000}, {0x06, 0, 0, 0x7fff0000}};
    if (syscall(SYS_seccomp, 1, 0, &(struct filter){sizeof code / sizeof *code, code}) < 0) return 2;
    return execl("/usr/bin/test", "test", "!", "-e", "relative", "-a", "!", "-e", base, (char *)NULL);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int (*run)(void);
    } cases[] = {{"calls", calls}, {"closed", closed},     {"signals", signals},
                 {"forks", forks}, {"filtered", filtered}, {"inherited", inherited}};
    for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++) {
        base = argv[2];
        if (strcmp(cases[i].name, argv[1]) == 0) return cases[i].run();
    }
    return 2;
}
