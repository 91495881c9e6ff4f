/* The sandbox's user and group ids, and the privileges that it drops. */
#include "backends/linux/launch/launch.h"
#include "backends/linux/seccomp/credentials.h"

#include <cap-ng.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { MAX_MAP_BYTES = 16384 };

static bool write_setting(const char *process, const char *name, const char *text, struct error *err) {
    SCOPED_FD fd = open(text_format("/proc/%s/%s", process, name), O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && fd_write_all(fd, text, strlen(text))) || error_set(err, errno, "write %s", name);
}

/* Maps every id that exists here to itself, so that files keep their owners. */
static bool map_every_id(const char *process, const char *name, struct error *err) {
    const char *own = file_text(text_format("/proc/self/%s", name), MAX_MAP_BYTES);
    if (!own) return error_set(err, errno, "read %s", name);
    struct buffer map = {0};
    strings lines = text_split(own, '\n');
    EACH (line, &lines) {
        strings fields = text_split(*line, ' ');
        if (fields.count == 3)
            buffer_printf(&map, "%s %s %s\n", fields.items[0], fields.items[0], fields.items[2]);
    }
    return write_setting(process, name, buffer_text(&map), err);
}

/* The first 32 capabilities. libcap-ng would read /proc twice for them. */
static bool read_permitted(uint32_t *out, struct error *err) {
    struct __user_cap_header_struct self = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &self, sets) < 0) return error_set(err, errno, "capget");
    *out = sets[0].permitted;
    return true;
}

static bool map_own_ids(const char *process, uid_t uid, gid_t gid, struct error *err) {
    if (!write_setting(process, "setgroups", "deny", err)) return false;
    if (!write_setting(process, "uid_map", text_format("%u %u 1", uid, uid), err)) return false;
    return write_setting(process, "gid_map", text_format("%u %u 1", gid, gid), err);
}

bool map_identity(struct launch *launch, struct error *err) {
    const char *init = text_format("%d", launch->init);
    uid_t uid = geteuid();
    uint32_t held = 0;
    if (uid == 0 && !read_permitted(&held, err)) return false;
    if (held & CAP_TO_MASK(CAP_SETUID) && held & CAP_TO_MASK(CAP_SETGID))
        return map_every_id(init, "uid_map", err) && map_every_id(init, "gid_map", err);
    return map_own_ids(init, uid, getegid(), err);
}

/* The mount shows that we may mount there, before the supervisor joins a namespace that it cannot leave. */
bool create_stage_namespaces(struct launch *launch, struct error *err) {
    uid_t uid = geteuid();
    gid_t gid = getegid();
    (void)launch;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0) return error_set(err, errno, "unshare");
    if (!map_own_ids("self", uid, gid, err)) return false;
    return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 || error_set(err, errno, "mount");
}

bool send_stage_mounts(struct launch *launch, struct error *err) {
    SCOPED_FD mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return (mounts >= 0 && send_message(launch, MESSAGE_MOUNTS, 0, mounts)) ||
           error_set(err, errno, "send it");
}

/* Capabilities are kept across the change, because emptying the bounding set afterwards takes one. */
bool drop_account(struct launch *launch, struct error *err) {
    const struct launch_plan *plan = &launch->plan;
    if (!plan->switch_account) return true;
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0) return error_set(err, errno, "keep capabilities");
    if (setgroups(0, NULL) < 0) return error_set(err, errno, "drop groups");
    if (setresgid(plan->gid, plan->gid, plan->gid) < 0)
        return error_set(err, errno, "become group %u", plan->gid);
    return setresuid(plan->uid, plan->uid, plan->uid) == 0 ||
           error_set(err, errno, "become user %u", plan->uid);
}

static bool hold_only(bool setpcap, struct error *err) {
    capng_clear(CAPNG_SELECT_CAPS);
    if (setpcap) capng_update(CAPNG_ADD, CAPNG_EFFECTIVE | CAPNG_PERMITTED, CAP_SETPCAP);
    return capng_apply(CAPNG_SELECT_CAPS) == 0 || error_set(err, errno, "capset");
}

/* With the bounding set empty, not even uid 0 regains any at exec. The kernel is asked where the set ends:
 * libcap-ng skips it in silence when it cannot change it. */
bool empty_bounding_set(struct launch *launch, struct error *err) {
    unsigned long capability = 0;
    (void)launch;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0) capability++;
    return (errno == EINVAL && capability > CAP_CHECKPOINT_RESTORE) ||
           error_set(err, errno, "PR_CAPBSET_DROP");
}

/* runsc maps root to its own id, and only a process with CAP_SETFCAP may map an id 0. */
bool renumber_root(struct launch *launch, struct error *err) {
    const gid_t gid = getegid();
    if (launch->plan.guard.file_server != FILE_SERVER_GOFER || geteuid() != 0) return true;
    if (unshare(CLONE_NEWUSER) < 0) return error_set(err, errno, "unshare");
    return write_setting("self", "setgroups", "deny", err) &&
           write_setting("self", "uid_map", "1 0 1", err) &&
           write_setting("self", "gid_map", text_format("1 %u 1", gid), err) &&
           empty_bounding_set(launch, err);
}

/* The ambient set goes with the permitted one. */
bool drop_capabilities(struct launch *launch, struct error *err) {
    (void)launch;
    return hold_only(false, err);
}

/* What is in the inheritable and ambient sets stays there, for a user who is not root. */
static bool keep_only(uint64_t kept, bool narrows_bounding_set, struct error *err) {
    struct credentials own;
    if (!credentials_own(&own)) return error_set(err, errno, "capget");
    if (narrows_bounding_set && own.effective & CAPABILITY_BIT(CAP_SETPCAP))
        for (unsigned long capability = 0; capability < sizeof kept * CHAR_BIT; capability++)
            if (!(kept & CAPABILITY_BIT(capability)) && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0 &&
                errno != EINVAL)
                return error_set(err, errno, "narrow the bounding set");
    own.effective &= kept;
    own.permitted &= kept;
    own.inheritable &= kept;
    return credentials_set_capabilities(&own) || error_set(err, errno, "capset");
}

/* Outside a user namespace of its own, a process seldom has the CAP_SETPCAP that emptying the bounding set
 * takes. no_new_privs then keeps it from gaining by that set. */
bool drop_held_capabilities(struct launch *launch, struct error *err) {
    uint32_t held = 0;
    if (launch->plan.capabilities) return keep_only(launch->plan.capabilities, true, err);
    if (!read_permitted(&held, err)) return false;
    if (held & CAP_TO_MASK(CAP_SETPCAP) && (!hold_only(true, err) || !empty_bounding_set(launch, err)))
        return false;
    return hold_only(false, err);
}

/* An exec inherits init's bounding set. A container's init, which keeps capabilities, starts none. */
bool drop_init_capabilities(struct launch *launch, struct error *err) {
    return launch->plan.capabilities ? keep_only(launch->plan.capabilities, false, err)
                                     : drop_held_capabilities(launch, err);
}

bool forbid_new_privileges(struct launch *launch, struct error *err) {
    (void)launch;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 || error_set(err, errno, "set no_new_privs");
}

/* Init is outside Landlock and seccomp, so the program must not trace it or use its descriptors. */
bool shield_init(struct launch *launch, struct error *err) {
    (void)launch;
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 ||
           error_set_code(err, ERROR_DUMPABLE, errno, "become non-dumpable");
}

bool tie_to_supervisor(struct launch *launch, struct error *err) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
        return error_set(err, errno, "set the parent-death signal");
    /* The signal does not come if the supervisor is gone already. */
    struct pollfd channel = {.fd = launch->channel};
    return poll(&channel, 1, 0) == 0 || error_set(err, 0, "the supervisor is gone");
}
