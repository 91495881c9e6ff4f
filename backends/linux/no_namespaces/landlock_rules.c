#include "backends/linux/no_namespaces/landlock_rules.h"

#include "backends/common/baseline.h"
#include "backends/linux/kernel_mounts.h"
#include "backends/linux/rights.h"
#include "base/fd.h"
#include "base/path.h"
#include "netns/addresses.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

enum { MAX_SIBLINGS = 20000 };

struct split_grant {
    const struct spec *spec;
    struct launch_plan *plan;
    strings unreadable;    /* what a grant for reading leaves out */
    strings unwritable;    /* and one for writing, which may still read it */
    strings never_granted; /* what every grant leaves out */
    struct error *err;
};

void landlock_rules_allow(struct launch_plan *plan, const char *path, mode_t mode, uint32_t rights) {
    PUSH(&plan->rules,
         (struct access_rule){
             path, S_ISDIR(mode) ? rights : rights & (RIGHTS_OF_FILES | RULE_IF_PRESENT | RULE_PRIVATE)});
}

/* A grant of / is no request to see other processes. Landlock cannot grant /proc and deny a part. */
bool landlock_rules_shows_processes(const struct file_spec *files) {
    EACH (rule, &files->read_deny)
        if (path_within(rule->text, "/proc")) return false;
    return rules_find(&files->read, "/proc");
}

/* An absent path counts too, since the host may create it during the run. */
static bool is_left_out(const struct file_spec *files, const struct rule *rule, bool traps_reads) {
    return !(traps_reads && rule->origin.author != BY_AASM) &&
           spec_access(files, rule->text) == ACCESS_DENIED;
}

static bool denies_within_a_grant(const struct file_spec *files, const rules *list, bool traps_reads) {
    EACH (rule, list)
        if (rules_holding(&files->read, rule->text) && !rules_holding(&files->write, rule->text) &&
            is_left_out(files, rule, traps_reads))
            return true;
    return false;
}

bool landlock_rules_keeps_home(const struct file_spec *files) {
    const struct resolved_path home = resolve_path(files->home);
    return home.mode && spec_access(files, home.path) >= ACCESS_READ;
}

bool landlock_rules_split_a_grant(const struct file_spec *files, bool traps_reads) {
    return denies_within_a_grant(files, &files->read_deny, traps_reads) ||
           denies_within_a_grant(files, &files->credential_paths, traps_reads);
}

static bool contains_any(const char *path, const strings *exclusions) {
    EACH (excluded, exclusions)
        if (path_within(*excluded, path) && !text_equal(*excluded, path)) return true;
    return false;
}

static bool cannot_split(const char *path, int errnum, struct error *err) {
    const char *limit = errnum == EFBIG ? text_format(", and it has more than %d", MAX_SIBLINGS) : "";
    return error_set(
        err, errnum == EFBIG ? 0 : errnum,
        "%s holds something that is hidden, so each of its entries needs a rule%s; grant less of it", path,
        limit);
}

/* Landlock cannot exclude a path from a rule. So a directory that contains an excluded path may only be
 * listed, and each of its other entries gets its own rule. */
static bool grant(const struct split_grant *split, const char *path, mode_t mode, uint32_t rights) {
    bool writes = rights & RIGHT_WRITE_FILE;
    const strings *exclusions = writes ? &split->unwritable : &split->unreadable;
    strings names = {0};
    if (!S_ISDIR(mode) || !(contains_any(path, exclusions) || contains_any(path, &split->never_granted))) {
        landlock_rules_allow(split->plan, path, mode, rights);
        return true;
    }
    landlock_rules_allow(split->plan, path, mode, RIGHT_READ_DIR | RULE_IF_PRESENT);
    if (!directory_names(path, MAX_SIBLINGS, &names))
        return errno == EACCES || errno == ENOENT || cannot_split(path, errno, split->err);
    EACH (name, &names) {
        const char *entry = path_join(path, *name);
        bool excluded = strings_contain(exclusions, entry);
        struct stat status;
        if (lstat(entry, &status) < 0 || S_ISLNK(status.st_mode) ||
            strings_contain(&split->never_granted, entry) || (excluded && !writes))
            continue;
        if (!grant(split, entry, status.st_mode, (excluded ? RIGHTS_READ : rights) | RULE_IF_PRESENT))
            return false;
    }
    return true;
}

static void find_exclusions(struct split_grant *split, const host_mounts *mounts, const char *rundir_parent,
                            bool traps_reads) {
    const struct file_spec *files = &split->spec->files;
    EACH (rule, &files->read_deny)
        if (is_left_out(files, rule, traps_reads)) PUSH(&split->unreadable, rule->text);
    EACH (rule, &files->credential_paths)
        if (is_left_out(files, rule, traps_reads)) PUSH(&split->unreadable, rule->text);
    PUSH(&split->unreadable, rundir_parent);
    PUSH(&split->never_granted, "/proc");
    PUSH(&split->never_granted, "/dev");
    PUSH(&split->never_granted, "/run");
    EACH (mount, mounts)
        if (mount->nature != NATURE_FILES)
            PUSH(mount->nature == NATURE_PROCESSES ? &split->never_granted : &split->unwritable, mount->path);
}

static bool add_grants(const struct split_grant *split, const host_mounts *mounts) {
    const struct file_spec *files = &split->spec->files;
    EACH (rule, &files->read) {
        enum access access = spec_access(files, rule->text);
        enum mount_nature nature = host_mounts_nature(mounts, rule->text);
        mode_t mode = rule->place->mode;
        uint32_t rights =
            access == ACCESS_WRITE && nature == NATURE_FILES ? rights_to_write(split->spec) : RIGHTS_READ;
        if (S_ISCHR(mode) || S_ISBLK(mode))
            rights = access == ACCESS_WRITE ? RIGHTS_DEVICE : RIGHT_READ_FILE | RIGHT_IOCTL_DEV;
        if (access < ACCESS_READ || nature == NATURE_PROCESSES || text_equal(rule->text, "/dev") ||
            path_within(rule->text, "/dev/pts"))
            continue;
        if (!grant(split, rule->text, mode, rights)) return false;
    }
    EACH (directory, &files->listed)
        landlock_rules_allow(split->plan, *directory, S_IFDIR, RIGHT_READ_DIR | RULE_IF_PRESENT);
    EACH (rule, &files->sockets)
        if (!spec_denies(files, rule->text))
            landlock_rules_allow(split->plan, rule->text, S_IFSOCK, RIGHT_RESOLVE_UNIX);
    return true;
}

static bool add_readable(const struct split_grant *split, const struct resolved_path *resolved) {
    return !resolved->mode || spec_access(&split->spec->files, resolved->path) == ACCESS_DENIED ||
           grant(split, resolved->path, resolved->mode, RIGHTS_READ | RULE_IF_PRESENT);
}

static bool add_readable_path(const struct split_grant *split, const char *path) {
    const struct resolved_path resolved = resolve_path(path);
    return add_readable(split, &resolved);
}

/* With no mounts, a file that is not granted still appears to exist. Git and Python fail if their files in
 * /etc exist and cannot be read. */
static bool add_compat_rules(const struct split_grant *split) {
    static const char *const switches[][2] = {{"/etc/gitconfig", "GIT_CONFIG_NOSYSTEM"},
                                              {"/etc/gitattributes", "GIT_ATTR_NOSYSTEM"}};
    strings names = {0};
    for (size_t i = 0; i < COUNT(switches); i++)
        if (access(switches[i][0], F_OK) == 0 &&
            spec_access(&split->spec->files, resolve_path(switches[i][0]).path) < ACCESS_READ)
            environment_set(&split->plan->environment, switches[i][1], "1");
    if (!directory_names("/usr/lib", SIZE_MAX, &names)) return true;
    EACH (name, &names)
        if (text_after(*name, "python3") && !add_readable_path(split, path_join("/etc", *name))) return false;
    return true;
}

/* Whether the program needs /etc/resolv.conf. Without it, resolvers ask loopback, which the supervisor
 * redirects to the proxy. In a container, aasm-oci has written the file. */
static bool resolves_by_file(const struct spec *spec) {
    const char *settings = spec->network.mode == NETWORK_PROXIED
                               ? file_text("/etc/resolv.conf", sizeof RESOLVER_SETTINGS)
                               : NULL;
    return spec->network.mode == NETWORK_SHARED || (settings && text_equal(settings, RESOLVER_SETTINGS));
}

static bool add_system(const struct split_grant *split) {
    static const char *const shared[] = {
        "/etc/hosts", "/etc/nsswitch.conf", "/etc/debian_version", /* pip fails if it cannot read this */
        "/sys/fs/cgroup", /* runtimes size their heaps and thread pools from it */
    };
    const struct spec *spec = split->spec;
    resolved_paths baseline = baseline_paths(spec->invocation.terminal_fds);
    EACH (resolved, &baseline)
        if (!add_readable(split, resolved)) return false;
    for (size_t i = 0; i < COUNT(shared); i++)
        if (!add_readable_path(split, shared[i])) return false;
    return (!resolves_by_file(spec) || add_readable_path(split, "/etc/resolv.conf")) &&
           add_compat_rules(split);
}

static void add_device(const struct split_grant *split, const char *path) {
    const struct resolved_path resolved = resolve_path(path);
    if (S_ISCHR(resolved.mode) && spec_access(&split->spec->files, resolved.path) != ACCESS_DENIED)
        landlock_rules_allow(split->plan, resolved.path, resolved.mode, RIGHTS_DEVICE | RULE_IF_PRESENT);
}

bool landlock_rules_wants_proc(const struct file_spec *files) {
    bool wanted = files->baseline || rules_find(&files->read, "/") || spec_grants_part_of(files, "/proc");
    return wanted && spec_access(files, "/proc") != ACCESS_DENIED;
}

/* A process that is yet to be started has no directory that a rule could name, so the file mediator opens its
 * files. */
void landlock_rules_plan_proc(const struct file_spec *files, struct launch_plan *plan) {
    static const char *const system_wide[] = {"cpuinfo", "meminfo",     "stat",    "uptime", "loadavg",
                                              "version", "filesystems", "cgroups", "sys"};
    if (!landlock_rules_wants_proc(files)) return;
    landlock_rules_allow(plan, "/proc", S_IFDIR,
                         RIGHT_READ_DIR | (landlock_rules_shows_processes(files) ? RIGHT_READ_FILE : 0));
    plan->own_proc_rights = RIGHT_READ_DIR | RIGHT_READ_FILE;
    for (size_t i = 0; i < COUNT(system_wide); i++) {
        const char *path = path_join("/proc", system_wide[i]);
        if (spec_access(files, path) != ACCESS_DENIED)
            landlock_rules_allow(plan, path, S_IFREG, RIGHT_READ_FILE | RULE_IF_PRESENT);
    }
}

bool landlock_rules_plan(const struct spec *spec, const struct rundir *rundir, bool traps_reads,
                         struct launch_plan *plan, struct error *err) {
    const struct file_spec *files = &spec->files;
    struct split_grant split = {.spec = spec, .plan = plan, .err = err};
    bool everything = rules_find(&files->read, "/");
    host_mounts mounts = {0};
    if (!host_mounts_read(&mounts, err)) return false;
    find_exclusions(&split, &mounts, rundir->parent, traps_reads);
    if (!add_grants(&split, &mounts) || (files->baseline && !add_system(&split))) return false;
    if (files->baseline || everything || rules_find(&files->read, "/dev")) {
        for (const char *const *device = baseline_devices; *device; device++) add_device(&split, *device);
        add_device(&split, "/dev/ptmx");
    }

    return true;
}
