#include "runner/live/saved_hosts.h"

#include "base/fd.h"
#include "base/format/digest.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "policy/compose/later_grants.h"
#include "policy/leases/gate.h"
#include "runner/state.h"

#include <fcntl.h>
#include <sys/file.h>

enum { MAX_SAVED_HOSTS = 1000, MAX_FILE_BYTES = 512 << 10 };

static const char *path_of(const char *state, const char *project) {
    return text_format("%s/saved-hosts/%.32s", state, digest_hex(project));
}

static bool read_hosts(const char *path, strings *out, struct error *err) {
    struct buffer content = {0};
    if (!file_read(path, MAX_FILE_BYTES, &content))
        return errno == ENOENT || errno == ENOTDIR || error_set(err, errno, "read %s", path);
    const char *text = text_from_utf8(buffer_text(&content), content.length);
    if (!text) return error_set(err, 0, "%s: " NOT_UTF8, path);
    const strings lines = text_split(text, '\n');
    EACH (line, &lines)
        if (*text_trim(*line)) PUSH(out, text_trim(*line));
    return out->count <= MAX_SAVED_HOSTS ||
           error_set(err, 0, "%s has more than %d hosts; remove some", path, MAX_SAVED_HOSTS);
}

/* Only the part that broader tiers let through needs a lease. */
static bool is_leased(const struct policy *policy, const char *host, struct error *err) {
    if (!policy->leases) return true;
    ARENA_SCOPE;
    struct document alone = {0};
    return policy_grant_later(policy, LIST_HOSTS, host, (struct origin){0}, &alone, err) &&
           gate_covers_hosts(policy->leases, &alone.lists[LIST_HOSTS].rules, policy->effective, err);
}

void saved_hosts_apply(const struct host_env *host_env, struct policy *policy, struct diagnostics *found) {
    const struct origin origin = {BY_FLAG, .source = "aasm allow --save"};
    strings hosts = {0};
    struct error err;
    if (!read_hosts(path_of(host_env->state, state_project(host_env)), &hosts, &err)) {
        diagnose_warning(found, NULL, "the saved hosts are left out: %s", err.text);
        return;
    }
    EACH (host, &hosts)
        if (!is_leased(policy, *host, &err) ||
            !policy_grant_later(policy, LIST_HOSTS, *host, origin, policy->effective, &err))
            diagnose_warning(found, NULL, "a saved host is left out: %s; to forget it: aasm revoke %s",
                             err.text, text_for_shell(*host));
    if (hosts.count) PUSH(&policy->sources, "saved hosts");
}

static int lock_and_read(const char *path, strings *hosts, struct error *err) {
    const char *directory = path_parent(path);
    SCOPED_FD lock =
        directories_make(directory, 0700) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (lock < 0 || flock(lock, LOCK_EX) < 0) return error_set(err, errno, "lock %s", directory), -1;
    return read_hosts(path, hosts, err) ? fd_take(&lock) : -1;
}

static bool write_hosts(const char *path, const strings *hosts, struct error *err) {
    if (!hosts->count) return unlink(path) == 0 || error_set(err, errno, "remove %s", path);
    struct atomic_file file = atomic_file_open(AT_FDCWD, path, S_IRUSR | S_IWUSR);
    bool written =
        atomic_file_write(&file, text_format("%s\n", strings_join(hosts, "\n"))) && fsync(file.fd) == 0;
    return atomic_file_finish(&file, written) || error_set(err, errno, "write %s", path);
}

bool saved_hosts_add(const char *state, const char *project, const struct host_pattern *host,
                     struct error *err) {
    const char *path = path_of(state, project);
    strings hosts = {0};
    SCOPED_FD lock = lock_and_read(path, &hosts, err);
    if (lock < 0) return false;
    PUSH(&hosts, host_pattern_text(host));
    strings_sort_unique(&hosts);
    if (hosts.count > MAX_SAVED_HOSTS)
        return error_set(err, 0, "this project has %d saved hosts already; aasm revoke removes one",
                         MAX_SAVED_HOSTS);
    return write_hosts(path, &hosts, err);
}

bool saved_hosts_remove(const char *state, const char *project, const struct host_pattern *host,
                        strings *removed, strings *left, struct error *err) {
    const char *path = path_of(state, project);
    strings hosts = {0}, kept = {0};
    if (access(path, F_OK) < 0) return true;
    SCOPED_FD lock = lock_and_read(path, &hosts, err);
    if (lock < 0) return false;
    EACH (text, &hosts) {
        struct host_pattern saved;
        bool is_valid = !host_pattern_parse(*text, &saved),
             goes = is_valid && host_pattern_covers(host, &saved);
        strings *list = goes ? removed : &kept;
        PUSH(list, *text);
        if (is_valid && !goes && host_pattern_meet(host, &saved, &(struct host_pattern){0}))
            PUSH(left, *text);
    }
    return !removed->count || write_hosts(path, &kept, err);
}
