#include "backends/ns/mount_watch.h"

#include "backends/linux/kernel_mounts.h"
#include "backends/ns/late_mounts.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/mman.h>

bool mount_watch_open(struct mount_watch *watch, struct error *err) {
    watch->mountinfo = host_mounts_open(err);
    return watch->mountinfo >= 0;
}

bool mount_watch_read(struct mount_watch *watch, struct error *err) {
    return host_mounts_read_table(watch->mountinfo, &watch->known, err);
}

static void warn(const struct mount_watch *watch, const struct error *err) {
    const char *text = text_format("the job did not see a change to the host's mounts: %s", err->text);
    event_emit(&watch->sandbox->request->sink, (struct run_event){EVENT_WARNING, .text = text});
}

static mount_table beneath_grants(const struct mount_watch *watch, const mount_table *all) {
    mount_table found = {0};
    EACH (entry, all)
        if (late_mounts_grant_of(&watch->sandbox->plan, entry->point)) PUSH(&found, *entry);
    return found;
}

/* Landlock's rule is tied to the directory that was granted, so no other can take its place. */
static void warn_of_covered_grants(const struct mount_watch *watch, const mount_table *before) {
    struct error err;
    EACH (entry, &watch->known)
        EACH (grant, &watch->sandbox->request->spec->files.read) {
            if (!path_within(grant->text, entry->point) || late_mounts_lists(before, entry) ||
                late_mounts_grant_of(&watch->sandbox->plan, entry->point))
                continue;
            error_set(&err, 0, "%s covers the grant of %s; grant the directory above it", entry->point,
                      grant->text);
            warn(watch, &err);
            break;
        }
}

/* The first change may have come between the sandbox's copy of the mounts and our first look at them. */
static bool find_changes(struct mount_watch *watch, struct late_mounts *changes, struct error *err) {
    const mount_table all = watch->known, before = beneath_grants(watch, &all);
    if (!mount_watch_read(watch, err)) return false;
    warn_of_covered_grants(watch, &all);
    const mount_table now = beneath_grants(watch, &watch->known);
    EACH (entry, &before)
        if (!late_mounts_lists(&now, entry)) PUSH(&changes->gone, *entry);
    EACH (entry, &changes->gone) PUSH(&changes->points, entry->point);
    EACH (entry, &now)
        if (!watch->has_changed || !late_mounts_lists(&before, entry)) PUSH(&changes->points, entry->point);
    strings_sort_unique(&changes->points);
    watch->has_changed = true;
    return true;
}

static int work(void *argument) { return !late_mounts_apply(argument, STDIN_FILENO); }

static void on_worker_exit(void *owner) {
    struct mount_watch *watch = owner;
    /* The sandbox's namespaces cannot be entered once the program has ended. */
    if (process_wait(&watch->worker, NULL) != 0 && !pidfd_has_exited(watch->sandbox->launcher.program))
        warn(watch, watch->failure);
    mount_watch_start(watch);
}

static bool start_worker(struct mount_watch *watch, struct late_mounts *changes, struct error *err) {
    const struct spawn_fd fds[] = {{watch->sandbox->launcher.program, STDIN_FILENO},
                                   {STDERR_FILENO, STDERR_FILENO}};
    const struct spawn request = {.function = work, changes, "aasm-mount", fds, COUNT(fds), SPAWN_SERVICE};
    if (!watch->failure) {
        void *shared = mmap(NULL, sizeof *err, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED) return error_set(err, errno, "map shared memory");
        watch->failure = shared;
    }
    changes->failure = watch->failure;
    error_set(watch->failure, 0, "the process that was to repeat it was killed");
    if (!spawn(&request, &watch->worker, err)) return false;
    loop_when_readable(watch->sandbox->request->loop, &watch->source, watch->worker.pidfd, on_worker_exit,
                       watch);
    return true;
}

static void on_change(void *owner) {
    struct mount_watch *watch = owner;
    struct late_mounts changes = {.spec = watch->sandbox->request->spec, &watch->sandbox->plan};
    struct arena earlier = watch->arena;
    struct error err;
    watch->arena = (struct arena){0};
    ARENA_USE(&watch->arena);
    if (!find_changes(watch, &changes, &err)) {
        watch->known = (mount_table){0};
        warn(watch, &err);
    } else if (changes.points.count && !start_worker(watch, &changes, &err)) {
        warn(watch, &err);
    }
    arena_free(&earlier);
}

/* mountinfo is always readable and never writable. It reports a change as an error, which ends any wait. */
void mount_watch_start(struct mount_watch *watch) {
    loop_when_writable(watch->sandbox->request->loop, &watch->source, watch->mountinfo, on_change, watch);
}

void mount_watch_close(struct mount_watch *watch) {
    loop_cancel(&watch->source);
    process_kill(&watch->worker);
    fd_drop(&watch->mountinfo);
    arena_free(&watch->arena);
    if (watch->failure) munmap(watch->failure, sizeof *watch->failure);
    watch->failure = NULL;
}
