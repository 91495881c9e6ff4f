/* These are raw system calls, since the C library would change every thread. */
#include "backends/linux/seccomp/credentials.h"

#include "base/error.h"
#include "base/fd.h"
#include "base/os/proc.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Room for NGROUPS_MAX groups. */
enum { MAX_STATUS_BYTES = 1 << 20, HALF = 32 };

static uint64_t joined(uint32_t low, uint32_t high) { return (uint64_t)high << HALF | low; }

bool credentials_own(struct credentials *out) {
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    int count = getgroups(0, NULL);
    if (count < 0 || syscall(SYS_capget, &self, sets) < 0) return false;
    *out = (struct credentials){.uid[ID_FILES] = (uid_t)setfsuid((uid_t)-1),
                                .gid[ID_FILES] = (gid_t)setfsgid((gid_t)-1),
                                .groups = arena_alloc((size_t)count + 1, sizeof(gid_t)),
                                .group_count = (size_t)count,
                                .effective = joined(sets[0].effective, sets[1].effective),
                                .permitted = joined(sets[0].permitted, sets[1].permitted),
                                .inheritable = joined(sets[0].inheritable, sets[1].inheritable)};
    return getresuid(&out->uid[ID_REAL], &out->uid[ID_EFFECTIVE], &out->uid[ID_SAVED]) == 0 &&
           getresgid(&out->gid[ID_REAL], &out->gid[ID_EFFECTIVE], &out->gid[ID_SAVED]) == 0 &&
           (!count || getgroups(count, out->groups) == count);
}

/* The kernel escapes a newline in the thread's name, so no line can be forged. */
static const char *value_of(const char *status, const char *key) {
    const char *line = strstr(status, key);
    return line ? line + strlen(key) : NULL;
}

static size_t parse_ids(const char *line, id_t *out, size_t room) {
    size_t count = 0;
    for (char *end = NULL; count < room && line[strspn(line, " \t")] != '\n'; line = end) {
        out[count] = (id_t)strtoul(line, &end, 10);
        if (end == line) break;
        count++;
    }
    return count;
}

bool credentials_parse(const char *status, struct credentials *out) {
    const char *uids = value_of(status, "\nUid:"), *gids = value_of(status, "\nGid:"),
               *groups = value_of(status, "\nGroups:"), *inheritable = value_of(status, "\nCapInh:"),
               *permitted = value_of(status, "\nCapPrm:"), *effective = value_of(status, "\nCapEff:");
    errno = ESRCH;
    if (!uids || !gids || !groups || !inheritable || !permitted || !effective) return false;
    size_t room = strcspn(groups, "\n") / 2 + 1;
    *out = (struct credentials){.groups = arena_alloc(room, sizeof(gid_t)),
                                .effective = strtoull(effective, NULL, 16),
                                .permitted = strtoull(permitted, NULL, 16),
                                .inheritable = strtoull(inheritable, NULL, 16)};
    out->group_count = parse_ids(groups, out->groups, room);
    return parse_ids(uids, out->uid, ID_COUNT) == ID_COUNT && parse_ids(gids, out->gid, ID_COUNT) == ID_COUNT;
}

bool credentials_read(pid_t thread, struct credentials *out) {
    const char *status = file_text(text_format("/proc/%d/status", thread), MAX_STATUS_BYTES);
    return status && credentials_parse(status, out);
}

static bool is_mixed(const id_t ids[ID_COUNT]) {
    return ids[ID_REAL] != ids[ID_EFFECTIVE] || ids[ID_REAL] != ids[ID_SAVED];
}

bool credentials_are_mixed(const struct credentials *credentials) {
    return is_mixed(credentials->uid) || is_mixed(credentials->gid);
}

bool credentials_set_capabilities(const struct credentials *wanted) {
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    for (size_t i = 0; i < COUNT(sets); i++)
        sets[i] = (struct __user_cap_data_struct){(uint32_t)(wanted->effective >> i * HALF),
                                                  (uint32_t)(wanted->permitted >> i * HALF),
                                                  (uint32_t)(wanted->inheritable >> i * HALF)};
    return syscall(SYS_capset, &self, sets) == 0;
}

static bool set_effective(struct credentials own, uint64_t effective) {
    own.effective = effective & own.permitted;
    return credentials_set_capabilities(&own);
}

static bool acts_alike(const id_t a[ID_COUNT], const id_t b[ID_COUNT]) {
    return a[ID_REAL] == b[ID_REAL] && a[ID_EFFECTIVE] == b[ID_EFFECTIVE] && a[ID_FILES] == b[ID_FILES];
}

static bool has_same_groups(const struct credentials *a, const struct credentials *b) {
    return a->group_count == b->group_count &&
           (!a->group_count || memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)) == 0);
}

/* setfsuid and setfsgid report no failure, so the ids are read back. Leaving uid 0 clears the effective set.
 */
static bool set_ids(const struct credentials *own, const struct credentials *wanted) {
    const id_t *uid = wanted->uid, *gid = wanted->gid;
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || !set_effective(*own, own->permitted)) return false;
    if (!has_same_groups(own, wanted) && syscall(SYS_setgroups, wanted->group_count, wanted->groups) < 0)
        return false;
    if (syscall(SYS_setresgid, gid[ID_REAL], gid[ID_EFFECTIVE], -1) < 0) return false;
    if (syscall(SYS_setresuid, uid[ID_REAL], uid[ID_EFFECTIVE], -1) < 0) return false;
    if (!set_effective(*own, own->permitted)) return false;
    setfsgid(gid[ID_FILES]);
    setfsuid(uid[ID_FILES]);
    errno = EPERM;
    return (gid_t)setfsgid((gid_t)-1) == gid[ID_FILES] && (uid_t)setfsuid((uid_t)-1) == uid[ID_FILES];
}

bool credentials_assume(const struct credentials *wanted) {
    struct credentials own;
    if (!credentials_own(&own)) return false;
    if (acts_alike(own.uid, wanted->uid) && acts_alike(own.gid, wanted->gid) && has_same_groups(&own, wanted))
        return own.effective == (wanted->effective & own.permitted) || set_effective(own, wanted->effective);
    bool changed = set_ids(&own, wanted) && set_effective(own, wanted->effective);
    /* A change of ids resets this to fs.suid_dumpable. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && changed;
}

void credentials_restore(const struct credentials *own) {
    int saved = errno;
    if (!credentials_assume(own)) _exit(STATUS_REFUSED);
    errno = saved;
}

struct credentials credentials_of_inspector(const struct credentials *target) {
    struct credentials inspector = *target;
    inspector.uid[ID_FILES] = target->uid[ID_EFFECTIVE];
    inspector.gid[ID_FILES] = target->gid[ID_EFFECTIVE];
    inspector.effective = target->permitted;
    return inspector;
}

bool credentials_assume_owner_of(pid_t process) {
    struct credentials own;
    long owner = proc_field(process, "status", "Uid:", 10);
    if (owner < 0 || !credentials_own(&own)) return false;
    own.uid[ID_REAL] = own.uid[ID_EFFECTIVE] = own.uid[ID_FILES] = (uid_t)owner;
    return credentials_assume(&own);
}
