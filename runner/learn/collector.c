#include "runner/learn/collector.h"

#include "backends/common/baseline.h"
#include "backends/common/trace.h"
#include "base/path.h"
#include "policy/rules.h"

static void add_with_links(struct path_set *set, const struct resolved_path *resolved) {
    path_set_add(set, resolved->path);
    EACH (link, &resolved->links) path_set_add(set, link->path);
}

static void find_baseline(struct collector *collector, const struct spec *spec) {
    /* The C library and runtimes read the last three if they can, and do without them. */
    const char *const supplied[] = {"/etc/hosts",      "/etc/nsswitch.conf", "/etc/resolv.conf",
                                    trace_shim_path(), "/etc/host.conf",     "/sys/fs/cgroup",
                                    "/sys/kernel/mm"};
    ARENA_SCOPE;
    resolved_paths paths =
        spec->files.baseline ? baseline_paths(spec->invocation.terminal_fds) : (resolved_paths){0};
    for (size_t i = 0; i < COUNT(supplied); i++)
        if (supplied[i]) PUSH(&paths, resolve_path(supplied[i]));
    EACH (path, &paths) add_with_links(&collector->baseline, path);
}

struct collector *collector_create(const struct spec *spec) {
    struct collector *collector = NEW(struct collector);
    const struct path_set folded = {.folding = &collector->grantable}, exact = {.is_exact = true};
    collector->files = &spec->files;
    collector->grantable = grantable_of(&spec->files);
    collector->read = collector->written = folded;
    collector->sockets = collector->symlinks = collector->looked_symlinks = collector->looked =
        collector->listed = exact;
    collector->ungrantable = collector->failed_reads = collector->failed_writes = exact;
    find_baseline(collector, spec);
    /* The sandbox has its own copies of these, which are not reported. */
    const rules *const grants[] = {&spec->files.read, &spec->files.sockets};
    for (size_t i = 0; i < COUNT(grants); i++)
        EACH (rule, grants[i])
            EACH (link, &rule->place->links) path_set_add(&collector->symlinks, link->path);
    return collector;
}

/* A grant of `/` shows neither, and the sandbox has its own. */
static bool is_unnamed_kernel_file(const struct file_spec *files, const char *path) {
    if (!path_within(path, "/proc") && !path_within(path, "/dev")) return false;
    const struct rule *grant = rules_holding(&files->read, path);
    return !grant || !grant->text[1] || words_find(baseline_devices, path) >= 0;
}

static bool is_in_project(const struct collector *collector, const char *path) {
    return collector->grantable.projects.count && path_within(path, collector->grantable.projects.items[0]);
}

static bool can_grant(const struct collector *collector, const char *path) {
    return grantable_breadth(&collector->grantable, path) != BREADTH_NEVER;
}

static void add_ungrantable(struct collector *collector, const char *path) {
    const char *store = grantable_store(&collector->grantable, path);
    path_set_add(&collector->ungrantable, store ? store : path);
}

static void add_read(struct collector *collector, enum use_kind kind, const char *path) {
    const struct grantable *grantable = &collector->grantable;
    if (path_set_find(&collector->read, path) || path_set_find(&collector->written, path)) return;
    if (kind == USE_LOOK_AT_DIRECTORY && is_in_project(collector, path)) kind = USE_LIST;
    if (kind == USE_LOOK_AT_DIRECTORY ||
        (kind == USE_LOOK_AT_FILE && !can_grant(collector, path_parent(path))))
        path_set_add(&collector->looked, path);
    else if (grantable_store(grantable, path))
        add_ungrantable(collector, path);
    else if (!can_grant(collector, path) || grantable_is_above_project(grantable, path))
        path_set_add(&collector->listed, path);
    else
        path_set_add(&collector->read, path);
}

/* Making or removing a name takes a grant of its directory. */
static void add_change(struct collector *collector, enum use_kind kind, const char *path) {
    const char *needed = kind == USE_WRITE ? path : path_parent(path);
    bool was_made = kind == USE_REMOVE && path_set_remove(&collector->made, path);
    if (path_set_find(&collector->written, needed)) return;
    enum breadth breadth = grantable_breadth(&collector->grantable, needed);
    bool creates = kind == USE_CREATE || kind == USE_MKDIR;
    if (breadth == BREADTH_NARROW || (breadth == BREADTH_BROAD && kind != USE_MKDIR))
        path_set_add(&collector->written, needed);
    else if (creates && can_grant(collector, path))
        path_set_add(&collector->made, path);
    else if (!was_made && !path_is_scratch(path))
        add_ungrantable(collector, path);
}

static void add_allowed(struct collector *collector, enum use_kind kind, const char *path) {
    const char *made = path_set_find(&collector->made, path);
    if (made && (kind != USE_REMOVE || !text_equal(made, path))) return;
    /* The ids of processes differ from run to run. */
    if (path_within(path, "/proc"))
        add_read(collector, USE_READ, "/proc");
    else if (kind >= USE_WRITE)
        add_change(collector, kind, path);
    else
        add_read(collector, kind, path);
}

/* The file mediator records its own refusals, and what it holds for review is not refused. */
static void add_failure(struct collector *collector, const struct path_use *use) {
    if (use->kind < USE_WRITE)
        path_set_add(&collector->failed_reads, use->path);
    else if (!spec_forbids_writing(collector->files, use->path))
        path_set_add(&collector->failed_writes, use->path);
}

void collector_add(struct collector *collector, const struct path_use *use) {
    const struct file_spec *files = collector->files;
    const char *path = use->path;
    collector->unknown_calls += use->kind == USE_UNKNOWN;
    if (*path != '/' || use->kind >= USE_KIND_COUNT || is_unnamed_kernel_file(files, path)) return;
    if (use->kind == USE_CONNECT && use->outlook != OUTLOOK_FAILS && rules_find(&files->sockets, path)) {
        path_set_add(&collector->sockets, path);
        return;
    }
    if (use->kind < USE_WRITE && path_set_find(&collector->baseline, path)) return;
    if (spec_access(files, path) < (use->kind >= USE_WRITE ? ACCESS_WRITE : ACCESS_READ)) {
        if (use->outlook != OUTLOOK_SUCCEEDS) add_failure(collector, use);
    } else if (use->kind <= USE_LOOK_AT_SYMLINK) {
        if (!path_set_find(&collector->read, path) && !path_set_find(&collector->written, path) &&
            !path_within(path, "/proc"))
            path_set_add(use->kind == USE_SYMLINK ? &collector->symlinks : &collector->looked_symlinks, path);
    } else if (use->outlook != OUTLOOK_FAILS) {
        add_allowed(collector, use->kind, path);
    }
}

uint64_t collector_lost(const struct collector *collector) {
    return collector->read.lost + collector->written.lost + collector->sockets.lost +
           collector->symlinks.lost + collector->looked_symlinks.lost + collector->made.lost;
}
