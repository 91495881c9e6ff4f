/* hog KIND AMOUNT [PATH]: from a grandchild in a session of its own, uses up to AMOUNT of something, and
 * prints how much it got. A grandchild that is killed prints nothing, and the signal is printed instead.
 *
 *   memory MIB | processes N | threads N | storm DEPTH | files N | write KIB PATH | create N DIRECTORY
 *   cpu MILLISECONDS | rate MILLISECONDS, which prints the percentage of a CPU that it had
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, LINGER_SECONDS = 120 };

static long milliseconds(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long use_memory(long amount, const char *unused) {
    (void)unused;
    for (long got = 0; got < amount; got++) {
        void *block = mmap(NULL, MEBIBYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) return got;
        memset(block, 1, MEBIBYTE);
    }
    return amount;
}

static void *linger(void *unused) {
    sleep(LINGER_SECONDS);
    return unused;
}

static long use_processes(long amount, const char *unused) {
    (void)unused;
    for (long got = 0; got < amount; got++) {
        pid_t child = fork();
        if (child < 0) return got;
        if (!child) _exit(linger(NULL) != NULL);
    }
    return amount;
}

static long use_threads(long amount, const char *unused) {
    pthread_t thread;
    long got = 0;
    (void)unused;
    while (got < amount && pthread_create(&thread, NULL, linger, NULL) == 0) got++;
    return got;
}

/* Every process forks DEPTH times and then stays, so there are never more than 2^DEPTH. */
static long use_storm(long depth, const char *unused) {
    struct counts {
        atomic_long born, settled;
    } *counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t first = getpid();
    (void)unused;
    counts->born = 1;
    for (long i = 0; i < depth; i++) {
        counts->born++;
        if (fork() < 0) counts->born--;
    }
    counts->settled++;
    if (getpid() != first) _exit(linger(NULL) != NULL);
    while (counts->settled != counts->born) usleep(10000);
    return counts->born;
}

static long use_files(long amount, const char *unused) {
    long got = 0;
    (void)unused;
    while (got < amount && open("/dev/null", O_RDONLY) >= 0) got++;
    return got;
}

static long use_write(long amount, const char *path) {
    static const char block[1024];
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    long got = 0;
    while (got < amount && write(fd, block, sizeof block) == sizeof block) got++;
    return got;
}

static long use_create(long amount, const char *directory) {
    for (long got = 0; got < amount; got++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%ld", directory, got);
        if (close(creat(path, 0644)) < 0) return got;
    }
    return amount;
}

static long use_cpu(long amount, const char *unused) {
    (void)unused;
    while (milliseconds(CLOCK_PROCESS_CPUTIME_ID) < amount) continue;
    return amount;
}

static long use_rate(long amount, const char *unused) {
    long start = milliseconds(CLOCK_MONOTONIC);
    (void)unused;
    while (milliseconds(CLOCK_MONOTONIC) - start < amount) continue;
    return milliseconds(CLOCK_PROCESS_CPUTIME_ID) * 100 / (milliseconds(CLOCK_MONOTONIC) - start);
}

static const struct {
    const char *name;
    long (*use)(long amount, const char *path);
} kinds[] = {
    {"memory", use_memory}, {"processes", use_processes}, {"threads", use_threads}, {"storm", use_storm},
    {"files", use_files},   {"write", use_write},         {"create", use_create},   {"cpu", use_cpu},
    {"rate", use_rate}};

/* Returns only in the child. */
static void descend(void) {
    int status = 0;
    pid_t child = fork();
    if (!child) return;
    if (child < 0 || waitpid(child, &status, 0) < 0) _exit(2);
    if (WIFSIGNALED(status)) dprintf(STDOUT_FILENO, "signal %d\n", WTERMSIG(status));
    _exit(status != 0);
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 2 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(kinds[i].name, argv[1]) != 0) continue;
        descend();
        setsid();
        descend();
        dprintf(STDOUT_FILENO, "%ld\n", kinds[i].use(strtol(argv[2], NULL, 10), argc > 3 ? argv[3] : "."));
        _exit(0);
    }
    return 2;
}
