#include "base/os/descendants.h"

#include "base/fd.h"
#include "base/os/proc.h"
#include "base/os/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

enum { PATH_BYTES = 96, KILLS_PER_ROUND = 1024 };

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

struct member {
    pid_t pid;
    size_t parent;  /* its index in the list */
    bool confirmed; /* for descendants_signal: the id is known to be the root's or a descendant's */
};

/* The root, and then its descendants breadth first. The list is its own work queue. */
struct walk {
    VEC(struct member) members;
    size_t next; /* whose children are being added */
};

static void add_member(pid_t pid, void *argument) {
    struct walk *walk = argument;
    PUSH(&walk->members, (struct member){pid, walk->next, false});
}

static void add_children(struct walk *walk) {
    char path[PATH_BYTES];
    pid_t parent = walk->members.items[walk->next].pid;
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = opendir(path);
    if (!threads) return;
    for (const struct dirent *thread; (thread = readdir(threads));)
        if (*thread->d_name != '.')
            each_of_thread(parent, strtol(thread->d_name, NULL, 10), add_member, walk);
    closedir(threads);
}

static struct walk walk_from(pid_t root) {
    struct walk walk = {0};
    PUSH(&walk.members, (struct member){root, 0, true});
    for (; walk.next < walk.members.count; walk.next++) add_children(&walk);
    return walk;
}

void descendants_each(pid_t root, process_visitor *visit, void *argument) {
    ARENA_SCOPE;
    const struct walk walk = walk_from(root);
    for (size_t i = 1; i < walk.members.count; i++) visit(walk.members.items[i].pid, argument);
}

static pid_t parent_of(pid_t pid) { return (pid_t)proc_field(pid, "status", "PPid:", 10); }

bool descendants_include(pid_t root, pid_t pid) {
    while (pid > 0) {
        pid = parent_of(pid);
        if (pid == root) return true;
    }
    return false;
}

/* The pidfd is opened before the check, so the process that passes it is the one that is signalled. A
 * confirmed parent saves climbing to the root each time, which would take quadratic time in a long chain. */
void descendants_signal(pid_t root, int signal) {
    ARENA_SCOPE;
    const struct walk walk = walk_from(root);
    for (size_t i = 1; i < walk.members.count; i++) {
        struct member *member = &walk.members.items[i];
        const struct member *parent = &walk.members.items[member->parent];
        SCOPED_FD pidfd = pidfd_of(member->pid);
        if (pidfd < 0) continue;
        bool has_confirmed_parent = parent->confirmed && parent_of(member->pid) == parent->pid;
        member->confirmed = has_confirmed_parent || descendants_include(root, member->pid);
        if (member->confirmed) pidfd_signal(pidfd, signal);
    }
}

struct round {
    bool (*chosen)(pid_t pid, void *argument);
    void *argument;
    pid_t killed[KILLS_PER_ROUND];
    size_t count;
};

/* Only we can reap a child, so its id cannot have gone to another process. Killing its group too catches one
 * that forks and exits faster than it can be followed. A group in another session holds only
 * our descendants. */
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
