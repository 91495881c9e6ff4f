#include "base/os/descendants.h"

#include "base/fd.h"
#include "base/os/proc.h"
#include "base/os/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

enum { MAX_DEPTH = 64, MAX_ANCESTORS = 4096, PATH_BYTES = 96, KILLS_PER_ROUND = 1024 };

static bool each_of_thread(pid_t process, long thread, process_visitor *visit, void *argument) {
    char path[PATH_BYTES], chunk[1024];
    pid_t child = 0;
    ssize_t got = -1;
    snprintf(path, sizeof path, "/proc/%d/task/%ld/children", process, thread);
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    /* Each number is followed by a space. */
    while (fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0)
        for (const char *at = chunk; at < chunk + got; at++) {
            if (*at == ' ' && child > 0) visit(child, argument);
            child = *at == ' ' ? 0 : child * 10 + (*at - '0');
        }
    return got == 0;
}

bool descendants_each_child(pid_t parent, process_visitor *visit, void *argument) {
    return each_of_thread(parent, parent, visit, argument);
}

struct walk {
    process_visitor *visit;
    void *argument;
    int depth;
};

static void walk_beneath(pid_t pid, void *argument) {
    const struct walk *outer = argument;
    struct walk inner = {outer->visit, outer->argument, outer->depth + 1};
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = outer->depth < MAX_DEPTH ? opendir(path) : NULL;
    for (const struct dirent *thread; threads && (thread = readdir(threads));)
        if (*thread->d_name != '.')
            each_of_thread(pid, strtol(thread->d_name, NULL, 10), walk_beneath, &inner);
    if (threads) closedir(threads);
    if (outer->depth) outer->visit(pid, outer->argument);
}

void descendants_each(pid_t root, process_visitor *visit, void *argument) {
    walk_beneath(root, &(struct walk){visit, argument, 0});
}

bool descendants_include(pid_t root, pid_t pid) {
    for (int steps = 0; steps < MAX_ANCESTORS && pid > 0; steps++)
        if ((pid = (pid_t)proc_field(pid, "status", "PPid:", 10)) == root) return true;
    return false;
}

typedef VEC(pid_t) pids;

static void collect(pid_t pid, void *found) { PUSH((pids *)found, pid); }

/* The pidfd is opened before the check, so the process that passes it is the one that is signalled. */
void descendants_signal(pid_t root, int signal) {
    ARENA_SCOPE;
    pids found = {0};
    descendants_each(root, collect, &found);
    while (found.count) {
        pid_t pid = found.items[--found.count];
        SCOPED_FD pidfd = pidfd_of(pid);
        if (pidfd >= 0 && descendants_include(root, pid)) pidfd_signal(pidfd, signal);
    }
}

struct round {
    bool (*chosen)(pid_t pid, void *argument);
    void *argument;
    pid_t killed[KILLS_PER_ROUND];
    size_t count;
};

/* Only we can reap a child, so its id cannot have gone to another process. Killing its group too catches one
 * that forks and exits faster than it can be followed. No group in another session holds anything but the
 * tree. */
static void kill_child(pid_t pid, void *argument) {
    struct round *round = argument;
    if (round->chosen && !round->chosen(pid, round->argument)) return;
    pid_t group = getpgid(pid);
    if (group > 1 && group != getpgrp() && (!round->chosen || getsid(pid) != getsid(0)))
        kill(-group, SIGKILL);
    if (kill(pid, SIGKILL) == 0 && round->count < KILLS_PER_ROUND) round->killed[round->count++] = pid;
}

void descendants_end(bool (*chosen)(pid_t pid, void *argument), void *argument) {
    struct round round = {.chosen = chosen, .argument = argument};
    do {
        round.count = 0;
        descendants_each_child(getpid(), kill_child, &round);
        /* A process that is being traced is not ours to reap until its tracer, which may be its child, is
         * dead. */
        bool reaped = false;
        for (size_t i = 0; i < round.count; i++)
            reaped |= waitpid(round.killed[i], NULL, WNOHANG | __WALL) != 0;
        if (round.count && !reaped) usleep(200);
    } while (round.count);
}
