#include "backends/ns/mount_list.h"

#include "backends/common/baseline.h"
#include "backends/common/trace.h"
#include "backends/linux/host_sockets.h"
#include "backends/ns/network.h"
#include "backends/ns/tool_mounts.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/compose/resolve.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>

static void add(mount_list *all, enum mount_purpose kind, const char *path, mode_t mode, const char *source) {
    PUSH(all, (struct mount_request){.kind = kind, .path = path, .mode = mode, .source = source});
}

/* So that a path works inside as it was spelt, as well as by its real name. */
static void add_links(mount_list *all, const struct resolved_path *resolved) {
    EACH (link, &resolved->links) add(all, MOUNT_FOR_LINK, link->path, S_IFLNK, link->target);
}

static void add_dev(const struct spec *spec, mount_list *all) {
    static const struct link links[] = {
        {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
        {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
        {"/dev/ptmx", "pts/ptmx"},
    };
    add(all, MOUNT_FOR_COVER, "/dev", S_IFDIR, NULL);
    add(all, MOUNT_FOR_DEVPTS, "/dev/pts", S_IFDIR, NULL);
    for (size_t i = 0; i < COUNT(links); i++)
        add(all, MOUNT_FOR_LINK, links[i].path, S_IFLNK, links[i].target);
    for (const char *const *device = baseline_devices; *device; device++) {
        struct stat status;
        if (lstat(*device, &status) < 0 || !S_ISCHR(status.st_mode)) continue;
        bool owned = status.st_uid == spec->invocation.account.uid;
        PUSH(all, (struct mount_request){
                      .kind = MOUNT_FOR_DEVICE, .path = *device, .mode = S_IFCHR, .owned = owned});
    }
}

/* The owner of /proc's files needs no capability to write them, or to read those kept from other users. */
static bool guard_proc_from_owner(mount_list *all, struct error *err) {
    DIR *proc = opendir("/proc");
    if (!proc) return error_set(err, errno, "list /proc");
    /* The processes are listed last, and are the sandbox's own. */
    for (const struct dirent *entry; (entry = readdir(proc)) && !isdigit((unsigned char)*entry->d_name);) {
        struct stat status;
        if (*entry->d_name == '.' || entry->d_type == DT_LNK) continue;
        bool public = fstatat(dirfd(proc), entry->d_name, &status, 0) == 0 && status.st_mode & S_IROTH;
        add(all, public ? MOUNT_FOR_KERNEL_READ_ONLY : MOUNT_FOR_KERNEL_MASK,
            path_join("/proc", entry->d_name), 0, NULL);
    }
    closedir(proc);
    return true;
}

static bool add_proc(const struct spec *spec, mount_list *all, struct error *err) {
    struct stat status;
    add(all, MOUNT_FOR_PROC, "/proc", S_IFDIR, NULL);
    add(all, MOUNT_FOR_KERNEL_READ_ONLY, "/proc/sys", 0, NULL);
    add(all, MOUNT_FOR_KERNEL_READ_ONLY, "/proc/sysrq-trigger", 0, NULL);
    /* It lists the caller's keys, whatever the namespace. */
    add(all, MOUNT_FOR_KERNEL_MASK, "/proc/keys", 0, NULL);
    if (stat("/proc", &status) < 0) return error_set(err, errno, "examine /proc");
    const struct account *account = &spec->invocation.account;
    return (status.st_uid != account->uid && status.st_gid != account->gid) ||
           guard_proc_from_owner(all, err);
}

/* /etc/passwd with a line added for the user, or NULL if the host's file is enough. An account from a
 * directory service has no line there, and ssh needs one. */
static const char *passwd_with_user(const struct spec *spec) {
    const struct account *account = &spec->invocation.account;
    const char *passwd = file_text("/etc/passwd", SIZE_MAX),
               *name = environment_get(&spec->environment, "USER");
    if (!passwd || strstr(passwd, text_format(":x:%u:", account->uid)) || strpbrk(spec->files.home, ":\n"))
        return NULL;
    if (!name || !*name || strpbrk(name, ":\n") ||
        strstr(text_format("\n%s", passwd), text_format("\n%s:", name)))
        name = "aasm";
    return text_format("%s%s%s:x:%u:%u::%s:/bin/sh\n", passwd, text_ends_with(passwd, "\n") ? "" : "\n", name,
                       account->uid, account->gid, spec->files.home);
}

static void add_system(const struct spec *spec, mount_list *all) {
    const char *passwd = passwd_with_user(spec), *resolver = ns_network_resolver(spec);
    resolved_paths baseline = baseline_paths(spec->invocation.terminal_fds);
    EACH (resolved, &baseline) {
        if (passwd && text_equal(resolved->path, "/etc/passwd")) continue;
        add(all, MOUNT_FOR_SYSTEM, resolved->path, resolved->mode, NULL);
        add_links(all, resolved);
    }
    add(all, MOUNT_FOR_DIRECTORY, "/etc", S_IFDIR, NULL);
    if (passwd) add(all, MOUNT_FOR_FILE, "/etc/passwd", S_IFREG, passwd);
    add(all, MOUNT_FOR_FILE, "/etc/hosts", S_IFREG, ns_network_hosts(spec));
    if (resolver) add(all, MOUNT_FOR_FILE, "/etc/resolv.conf", S_IFREG, resolver);
    add(all, MOUNT_FOR_FILE, "/etc/nsswitch.conf", S_IFREG,
        "passwd: files\ngroup: files\nhosts: files dns\n");
    add(all, MOUNT_FOR_LINK, "/etc/mtab", S_IFLNK, "/proc/self/mounts");
}

static void add_private_directories(const struct file_spec *files, mount_list *all) {
    struct resolved_path home = resolve_path(files->home);
    add(all, MOUNT_FOR_TMPFS, "/tmp", S_IFDIR | 01777, NULL);
    add(all, MOUNT_FOR_TMPFS, "/var/tmp", S_IFDIR | 01777, NULL);
    add(all, MOUNT_FOR_TMPFS, "/dev/shm", S_IFDIR | 01777, NULL);
    add(all, MOUNT_FOR_TMPFS, home.path, S_IFDIR | 0700, NULL);
    add_links(all, &home);
    EACH (file, &files->home_files)
        add(all, MOUNT_FOR_FILE, path_join(home.path, file->name), S_IFREG, file->content);
    const char *cache = path_join(home.path, ".cache");
    /* A mode says that the host has a directory there, for the cache to cover if the home is granted. */
    if (files->cache) add(all, MOUNT_FOR_CACHE, cache, resolve_path_parent(cache).mode, files->cache);
    EACH (alias, &files->cache_aliases)
        add(all, MOUNT_FOR_CACHE, alias->path, S_IFDIR, path_join(files->cache, alias->name));
}

static void add_shim(mount_list *all) {
    add(all, MOUNT_FOR_SHIM, TRACE_SHIM_INSIDE, S_IFREG, resolve_path(trace_shim_path()).path);
    add(all, MOUNT_FOR_TRACE_BUFFER, TRACE_BUFFER_PATH, S_IFREG, NULL);
    add(all, MOUNT_FOR_ASAN_PATH, TRACE_ASAN_PATH, S_IFDIR | 0755, NULL);
}

static void add_trust_file(mount_list *all, enum mount_purpose kind, const char *path,
                           struct bytes *content) {
    if (path)
        PUSH(all, (struct mount_request){.kind = kind, .path = path, .mode = S_IFREG, .content = content});
}

/* Over the host's files too, for clients that ignore the variables. */
static void add_trust(const struct spec *spec, struct trust *trust, mount_list *all) {
    for (enum trust_file file = 0; file < TRUST_FILE_COUNT; file++)
        add_trust_file(all, MOUNT_FOR_TRUST, path_join(TRUST_DIRECTORY, trust_file_names[file]),
                       &trust->files[file]);
    add_trust_file(all, MOUNT_FOR_TRUST_OVER, spec->secrets->system_bundle, &trust->files[TRUST_BUNDLE]);
    add_trust_file(all, MOUNT_FOR_TRUST_OVER, trust->java_store, &trust->files[TRUST_JAVA]);
}

static bool is_always_ours(const char *path) {
    return path_within(path, "/proc") || path_within(path, "/dev/pts") || text_equal(path, "/dev");
}

static void add_grants(const struct file_spec *files, const host_mounts *mounts, mount_list *all) {
    EACH (rule, &files->read) {
        struct mount_request grant = {.kind = MOUNT_FOR_GRANT, .path = rule->text, .mode = rule->place->mode};
        grant.nature = host_mounts_nature(mounts, rule->text);
        if (!is_always_ours(rule->text)) PUSH(all, grant);
        add_links(all, rule->place);
    }
    EACH (rule, &files->sockets) {
        add(all, MOUNT_FOR_SOCKET, rule->text, S_IFSOCK, NULL);
        add_links(all, rule->place);
    }
    EACH (mount, mounts)
        if (mount->nature != NATURE_FILES && !path_within(mount->path, "/proc") &&
            !path_within(mount->path, "/dev"))
            add(all, mount->nature == NATURE_PROCESSES ? MOUNT_FOR_KERNEL_MASK : MOUNT_FOR_KERNEL_READ_ONLY,
                mount->path, 0, NULL);
}

static void add_restrictions(const rules *list, enum mount_purpose kind, mount_list *all) {
    EACH (rule, list) {
        if (rule->place->mode)
            PUSH(all, (struct mount_request){
                          .kind = kind, .path = rule->text, .mode = rule->place->mode, .rule = rule});
        EACH (link, &rule->place->links) add(all, MOUNT_FOR_PIN, link->path, S_IFLNK, NULL);
    }
}

static void add_if_present(const char *path, const struct rule *origin, enum mount_purpose kind,
                           mount_list *all) {
    rules one = {0};
    if (!rule_is_lifted(origin, path)) resolve_restriction(&one, path, origin->origin);
    add_restrictions(&one, kind, all);
}

static void add_tops_of_patterns(const rules *list, enum mount_purpose kind, mount_list *all) {
    EACH (rule, list) {
        const struct pattern pattern = rule_pattern(rule);
        const char *rest = text_after(pattern.glob, "**/") ? pattern.glob + strlen("**/") : pattern.glob;
        if (!strchr(rest, '*')) add_if_present(path_join(pattern.base, rest), rule, kind, all);
    }
}

/* In a run that was allowed to fall short: what exists now, at the top of the project. */
static void add_unmediated(const struct file_spec *files, mount_list *all) {
    add_tops_of_patterns(&files->read_deny_patterns, MOUNT_FOR_READ_DENY, all);
    add_tops_of_patterns(&files->write_deny_patterns, MOUNT_FOR_WRITE_DENY, all);
    add_tops_of_patterns(&files->protected_patterns, MOUNT_FOR_WRITE_DENY, all);
    EACH (rule, &files->git_control) {
        EACH (path, &files->git->control.fixed) add_if_present(*path, rule, MOUNT_FOR_WRITE_DENY, all);
        EACH (path, &files->git->control.pointers) add_if_present(*path, rule, MOUNT_FOR_WRITE_DENY, all);
    }
}

static int compare_requests(const void *left, const void *right) {
    const struct mount_request *a = left, *b = right;
    int order = path_compare(a->path, b->path);
    return order ? order : (int)a->kind - (int)b->kind;
}

bool mount_list_build(const struct spec *spec, const mount_table *table, struct extras extras,
                      mount_list *out, struct error *err) {
    const struct file_spec *files = &spec->files;
    bool everything = rules_find(&files->read, "/");
    const host_mounts mounts = host_mounts_of(table);
    add(out, MOUNT_FOR_COVER, "/", S_IFDIR, NULL);
    add_grants(files, &mounts, out);
    if (files->baseline) {
        add_system(spec, out);
        add_private_directories(files, out);
    }
    if (everything && S_ISDIR(resolve_path_parent("/run").mode))
        add(out, MOUNT_FOR_COVER, "/run", S_IFDIR, NULL);
    if (files->baseline || everything || rules_find(&files->read, "/dev")) add_dev(spec, out);
    if (spec->invocation.terminal_fds) add(out, MOUNT_FOR_DEVPTS, "/dev/pts", S_IFDIR, NULL);
    if ((files->baseline || everything || spec_grants_part_of(files, "/proc")) && !add_proc(spec, out, err))
        return false;
    /* Runtimes size their heaps and thread pools from it. A grant that names the host's groups gets those. */
    if (extras.cgroup && files->baseline && !spec_grants_part_of(files, "/sys/fs/cgroup"))
        add(out, MOUNT_FOR_CGROUP, "/sys/fs/cgroup", S_IFDIR, NULL);
    if (extras.shim) add_shim(out);
    if (extras.trust) add_trust(spec, extras.trust, out);
    if (files->tool) tool_mounts_add(files, out);
    add(out, MOUNT_FOR_WORKDIR, spec->workdir.path, S_IFDIR, NULL);
    add_links(out, &spec->workdir);
    add_restrictions(&files->read_deny, MOUNT_FOR_READ_DENY, out);
    add_restrictions(&files->credential_paths, MOUNT_FOR_CREDENTIALS, out);
    add_restrictions(&files->write_deny, MOUNT_FOR_WRITE_DENY, out);
    add_restrictions(&files->protected, MOUNT_FOR_WRITE_DENY, out);
    if (extras.unmediated) add_unmediated(files, out);
    strings sockets = {0};
    if (extras.masks_sockets && !host_sockets_find(spec, &sockets, err)) return false;
    EACH (path, &sockets) add(out, MOUNT_FOR_HOST_SOCKET, *path, S_IFSOCK, NULL);
    SORT(out, compare_requests);
    return true;
}
