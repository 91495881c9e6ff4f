#include "cgroup/root.h"

#include "base/fd.h"
#include "base/os/resolved_path.h"
#include "base/path.h"
#include "cgroup/subtree.h"
#include "cgroup/systemd.h"

#include <fcntl.h>
#include <sys/xattr.h>

const char *const cgroup_source_tokens[] = {CGROUP_SOURCES(AS_TOKEN)};

static const char delegate_one[] = "have a subtree delegated to you, and name it in AASM_CGROUP_ROOT";

/* The part of a group's path that is the nearest systemd unit's, or NULL. */
static const char *unit_path(const char *path) {
    static const char *const kinds[] = {".service", ".scope", ".slice", ".socket", ".mount", ".swap"};
    for (; path[1]; path = path_parent(path))
        for (size_t i = 0; i < COUNT(kinds); i++)
            if (text_ends_with(path, kinds[i])) return path;
    return NULL;
}

static bool is_marked_delegated(const char *unit) {
    char mark = 0;
    return (getxattr(unit, "user.delegate", &mark, 1) == 1 ||
            getxattr(unit, "trusted.delegate", &mark, 1) == 1) &&
           mark == '1';
}

/* Write access does not show that a group is delegated: root can write to every group, and a user to every
 * group of their own systemd manager. */
static bool is_managed_by_systemd(const struct hierarchy *hierarchy, const char *path) {
    const char *unit = unit_path(path);
    if (!unit) return text_equal(path, hierarchy->mount_point) && systemd_is_running();
    /* user@.service is delegated to the user's manager, not to us. */
    if (text_after(path_name(unit), "user@")) return text_equal(unit, path);
    if (text_ends_with(unit, ".slice")) return true;
    /* An older user manager does not set the delegate attribute. */
    return !is_marked_delegated(unit) && !systemd_delegates(path_name(unit), strstr(unit, "/user@"));
}

static bool may_write(const char *group, const char *name) {
    return faccessat(AT_FDCWD, path_join(group, name), W_OK, AT_EACCESS) == 0;
}

/* NULL, or what keeps us from making groups in it. */
static const char *unusable_reason(const struct hierarchy *hierarchy, const char *path) {
    if (!may_write(path, ".") || !may_write(path, "cgroup.procs") ||
        !may_write(path, "cgroup.subtree_control"))
        return errno == EROFS ? "is mounted read-only" : "is not delegated to this user";
    const char *type = file_text(path_join(path, "cgroup.type"), GROUP_FILE_BYTES);
    if (type && !text_equal(type, "domain\n")) return "is threaded";
    return is_managed_by_systemd(hierarchy, path) ? "is managed by systemd, and not delegated" : NULL;
}

static unsigned controllers_in(const char *path) {
    SCOPED_FD group = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return group_file_controllers(group, "cgroup.controllers");
}

/* The kernel lets a process enter a group only if it can write to cgroup.procs of the common ancestor. */
static const char *named_unusable_reason(const struct hierarchy *hierarchy, const char *path,
                                         const char *own) {
    const char *common = own;
    if (!hierarchy_holds(path) || !path_within(path, hierarchy->mount_point))
        return text_format("is not a directory beneath %s; name one, or unset the variable",
                           hierarchy->mount_point);
    const char *problem = unusable_reason(hierarchy, path);
    if (problem) return text_format("%s; name one that you own, or unset the variable", problem);
    while (!path_within(path, common)) common = path_parent(common);
    return may_write(common, "cgroup.procs")
               ? NULL
               : text_format("cannot be entered from %s, where aasm is; start aasm inside that subtree", own);
}

static struct cgroup_root named_root(struct cgroup_root root, const char *named, const char *own) {
    const char *path = *named == '/' ? resolve_path(named).path : named,
               *problem = *named == '/' ? named_unusable_reason(&root.hierarchy, path, own)
                                        : "is not an absolute path";
    root.misnamed = problem;
    if (problem) {
        root.problem = text_format("AASM_CGROUP_ROOT=%s %s", named, problem);
        return root;
    }
    return (struct cgroup_root){CGROUP_NAMED, root.hierarchy, path, .controllers = controllers_in(path)};
}

static struct cgroup_root own_root(struct cgroup_root root, const char *own) {
    const char *problem = unusable_reason(&root.hierarchy, own);
    if (!problem)
        return (struct cgroup_root){CGROUP_OWN, root.hierarchy, own, .controllers = controllers_in(own)};
    root.problem = text_format(
        "our cgroup %s %s; %s", own, problem,
        systemd_is_running()
            ? text_format("start your systemd user manager, with: loginctl enable-linger %u", geteuid())
            : delegate_one);
    return root;
}

/* A new scope gets the controllers that its manager has. */
static struct cgroup_root systemd_root(struct cgroup_root root) {
    const char *manager = root.hierarchy.mount_point;
    if (geteuid() != 0)
        manager = text_format("%s/user.slice/user-%u.slice/user@%u.service", manager, geteuid(), geteuid());
    return (struct cgroup_root){CGROUP_SYSTEMD, root.hierarchy, NULL, .controllers = controllers_in(manager)};
}

static void lower_limit(uint64_t *limit, uint64_t value) {
    if (value && (!*limit || value < *limit)) *limit = value;
}

static void tighten(struct group_limits *limits, const struct group_limits *others) {
    lower_limit(&limits->memory_bytes, others->memory_bytes);
    lower_limit(&limits->pids, others->pids);
    lower_limit(&limits->milli_cpus, others->milli_cpus);
}

/* The limits of our own group and its ancestors that would not apply to a group under `root`. */
static struct group_limits limits_left_behind(const struct cgroup_root *root, const char *own) {
    struct group_limits limits = {0};
    for (; path_within(own, root->hierarchy.mount_point) && own[1] &&
           !(root->path && path_within(root->path, own));
         own = path_parent(own)) {
        SCOPED_FD group = open(own, O_PATH | O_DIRECTORY | O_CLOEXEC);
        const struct group_limits held = group_file_limits(group, false);
        tighten(&limits, &held);
    }
    if (!(root->controllers & controller_bit(CONTROLLER_MEMORY))) limits.memory_bytes = 0;
    if (!(root->controllers & controller_bit(CONTROLLER_PIDS))) limits.pids = 0;
    if (!(root->controllers & controller_bit(CONTROLLER_CPU))) limits.milli_cpus = 0;
    return limits;
}

struct group_limits cgroup_root_limits(const struct cgroup_root *root, const struct group_limits *asked) {
    struct group_limits limits = root->carried;
    tighten(&limits, asked);
    return limits;
}

static const char *why_lacking(const struct cgroup_root *root, unsigned wanted) {
    if (wanted & ~controllers_in(root->hierarchy.mount_point))
        return text_format("cgroup v2 at %s lacks its controller; if cgroup v1 holds that, boot with "
                           "systemd.unified_cgroup_hierarchy=1",
                           root->hierarchy.mount_point);
    if (root->source == CGROUP_SYSTEMD)
        return "systemd does not delegate its controller to users; as root, give user@.service the setting "
               "Delegate=cpu memory pids";
    if (root->source == CGROUP_NONE) return root->problem;
    return text_format(
        "its controller is not delegated to %s; enable it in the parent's cgroup.subtree_control",
        root->path);
}

struct cgroup_root cgroup_root_find(const char *named, unsigned wanted) {
    struct cgroup_root root = {0};
    struct error err;
    const char *own = hierarchy_find(&root.hierarchy, &err) ? hierarchy_group_of(&root.hierarchy, 0) : NULL;
    if (!own)
        return (struct cgroup_root){.problem = text_format("%s; mount it, and %s", err.text, delegate_one),
                                    .misnamed = named};
    if (text_equal(path_name(own), SUBTREE_LEAF)) own = path_parent(own);
    root = named ? named_root(root, named, own) : own_root(root, own);
    if (!named && (!root.source || wanted & ~root.controllers) && systemd_has_manager()) {
        struct cgroup_root scope = systemd_root(root);
        if (!root.source || !(wanted & ~scope.controllers)) root = scope;
    }
    if (root.source) root.carried = limits_left_behind(&root, own);
    if (!root.misnamed && wanted & ~root.controllers)
        root.problem = why_lacking(&root, wanted & ~root.controllers);
    return root;
}
