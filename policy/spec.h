/* The execution spec: what is to run and what it requires, in terms that name no mechanism. */
#pragma once

#include "base/path.h"
#include "policy/host/git.h"
#include "policy/host/secrets.h"
#include "policy/net/network_spec.h"
#include "policy/setup/setup.h"
#include "policy/tool.h"

#include <sys/types.h>

/* The unit of negotiation. A backend offers each on its own, so that one gap does not void a domain. */
#define CONTROLS(X)                                                                                          \
    X(CONTROL_READ_SCOPE, "filesystem.read.allow", DOMAIN_READ)                                              \
    X(CONTROL_READ_DENY, "filesystem.read.deny", DOMAIN_READ)                                                \
    X(CONTROL_WRITE_SCOPE, "filesystem.write.allow", DOMAIN_WRITE)                                           \
    X(CONTROL_WRITE_DENY, "filesystem.write.deny", DOMAIN_WRITE)                                             \
    X(CONTROL_WRITE_PROTECT, "filesystem.write.protect", DOMAIN_WRITE)                                       \
    X(CONTROL_NO_DELETION, "file_delete", DOMAIN_WRITE)                                                      \
    X(CONTROL_UNDO, "filesystem.undoable", DOMAIN_WRITE)                                                     \
    X(CONTROL_TRANSACTION, "filesystem.transaction", DOMAIN_TRANSACTION)                                     \
    X(CONTROL_NO_NETWORK, "network", DOMAIN_EGRESS)                                                          \
    X(CONTROL_HOSTS, "network.allowlist", DOMAIN_EGRESS)                                                     \
    X(CONTROL_HOSTS_DENY, "network.denylist", DOMAIN_EGRESS)                                                 \
    X(CONTROL_REQUEST_RULES, "network.http and network.git", DOMAIN_EGRESS)                                  \
    X(CONTROL_HOST_PORTS, "network.host_ports", DOMAIN_EGRESS)                                               \
    X(CONTROL_PUBLISH, "network.publish", DOMAIN_EGRESS)                                                     \
    X(CONTROL_EGRESS_BROKER, "egress.posture", DOMAIN_EGRESS)                                                \
    X(CONTROL_EGRESS_CEILING, "network.ceilings", DOMAIN_EGRESS)                                             \
    X(CONTROL_OTHER_PROXY, "--proxy", DOMAIN_EGRESS)                                                         \
    X(CONTROL_NO_NAMES, "name resolution", DOMAIN_NAMES)                                                     \
    X(CONTROL_NAMES, "name resolution for network.allowlist", DOMAIN_NAMES)                                  \
    X(CONTROL_PINS, "network.hosts", DOMAIN_NAMES)                                                           \
    X(CONTROL_SYSCALLS_BUILT_IN, "syscalls", DOMAIN_SYSCALL)                                                 \
    X(CONTROL_SYSCALLS_ALLOW, "syscalls.allow", DOMAIN_SYSCALL)                                              \
    X(CONTROL_SYSCALLS_DENY, "syscalls.deny", DOMAIN_SYSCALL)                                                \
    X(CONTROL_NO_PROCESSES, "terminal_exec", DOMAIN_PROCESS)                                                 \
    X(CONTROL_IPC, "ipc.unix_sockets", DOMAIN_IPC)                                                           \
    X(CONTROL_ENVIRONMENT, "environment", DOMAIN_CREDENTIAL)                                                 \
    X(CONTROL_BROKERED, "credentials.brokered", DOMAIN_CREDENTIAL)                                           \
    X(CONTROL_CREDENTIAL_BROKER, "credentials.posture", DOMAIN_CREDENTIAL)                                   \
    X(CONTROL_MEMORY, "max_memory_bytes", DOMAIN_RESOURCE)                                                   \
    X(CONTROL_PIDS, "max_pids", DOMAIN_RESOURCE)                                                             \
    X(CONTROL_OPEN_FILES, "max_open_files", DOMAIN_RESOURCE)                                                 \
    X(CONTROL_FILE_SIZE, "max_file_size_bytes", DOMAIN_RESOURCE)                                             \
    X(CONTROL_CPU_SECONDS, "max_cpu_seconds", DOMAIN_RESOURCE)                                               \
    X(CONTROL_WALL_CLOCK, "max_wall_clock_seconds", DOMAIN_RESOURCE)                                         \
    X(CONTROL_CPUS, "max_cpus", DOMAIN_RESOURCE)                                                             \
    X(CONTROL_TMP_BYTES, "max_tmp_bytes", DOMAIN_RESOURCE)
enum control { CONTROLS(AS_ENUM) CONTROL_COUNT };

extern const struct control_info {
    const char *name;
    enum domain domain;
} control_info[CONTROL_COUNT];

#define INTENTS(X) X(INTENT_PREVENT, "prevent_before_effect") X(INTENT_OBSERVE, "observe")
enum intent { INTENTS(AS_ENUM) };
extern const char *const intent_tokens[];

#define POSTURES(X)                                                                                          \
    X(POSTURE_REQUIRED, "required")                                                                          \
    X(POSTURE_OPTIONAL, "optional") X(POSTURE_DEGRADE, "degrade_if_unavailable")
enum posture { POSTURES(AS_ENUM) };
extern const char *const posture_tokens[];

#define DESCENDANTS(X)                                                                                       \
    X(DESCENDANTS_UNMEASURED, "unmeasured")                                                                  \
    X(DESCENDANTS_TARGET, "target_process_only") X(DESCENDANTS_TREE, "process_tree")
enum descendants { DESCENDANTS(AS_ENUM) };
extern const char *const descendants_tokens[];

#define REQUESTS(X) X(REQUEST_NOT_STATED, "not_stated") X(REQUEST_STATED, "stated")
enum request { REQUESTS(AS_ENUM) };
extern const char *const request_tokens[];

enum scope { SCOPE_WHOLE, SCOPE_SELECTORS, SCOPE_LIMIT };

struct requirement {
    enum control control;
    enum intent intent;
    enum posture posture;
    enum descendants descendants;
    enum scope scope;
    strings selectors; /* `permit-only:/a`, `deny:/a/b`, or `max_pids=8` */
    uint64_t limit;    /* in its setting's unit */
    bool is_leased;    /* a lease's scope rests on it, so nothing waives it */
};

struct note {
    enum domain domain;
    const char *text;
};
typedef VEC(struct note) notes;
void notes_add(notes *list, enum domain domain, const char *format, ...) PRINTF(3);

/* In an invocation its paths are as the user wrote them. In a spec they are real. */
struct transaction_spec {
    bool commits, reviews; /* the second outranks the first */
    strings excluded, protected;
    bool approved;
};

/* What the program changes in the project is recorded, to be undone or to be applied. Paths are real. */
struct recording_spec {
    const char *project; /* NULL if that is not asked for */
    const char *state;   /* NULL also if there is no state directory to keep it in */
    /* That of a linked worktree or a submodule, outside the project; or NULL. A transaction has none. */
    const char *git_directory;
    uint64_t budget;
    const char *stage; /* for a transaction: where the program sees the project; otherwise NULL */
    struct timespec staged_at;
    struct transaction_spec transaction;
    bool forgets;          /* what a transaction has applied is not kept for undo */
    const char *upper;     /* where a stage that shows the project's own files keeps its changes; or NULL */
    bool has_only_own_ids; /* that stage cannot change what has another user or group */
};

static inline const char *recording_top(const struct recording_spec *recording) {
    return recording->stage ? recording->stage : recording->project;
}

static inline bool recording_covers(const struct recording_spec *recording, const char *path) {
    return path_within(path, recording_top(recording)) ||
           (recording->git_directory && path_within(path, recording->git_directory));
}

/* Every list is normalised, and every grant existed when the policy was resolved. */
struct file_spec {
    rules read, write, sockets;
    rules read_deny, write_deny, protected, credential_paths;
    /* The first three again, for rules that have a pattern, or that are lifted in part. */
    rules read_deny_patterns, write_deny_patterns, protected_patterns;
    rules outputs;     /* the files of --report, --summary and --events, for the file mediator to guard */
    rules git_control; /* each ${GIT_CONTROL} that applies to some writable grant */
    const struct git_repository *git;
    /* Real paths of git's config files: those that are to be read without their secrets, and those that it
     * includes from outside the grants. */
    strings git_secret_configs, git_ungranted_configs;
    const struct host_env *host_env; /* for reading other repositories during the run */
    const char *held;                /* the project's store of held versions, or NULL */
    struct recording_spec recording;
    bool baseline;
    bool unreadable, unwritable; /* as whole domains */
    const char *home;            /* as the program sees it */
    const char *cache;           /* a host directory to show as ~/.cache, or NULL */
    VEC(struct home_file) home_files;
    strings listed; /* real paths of a toolchain's directories whose entries are granted one by one */
    strings copied_settings;                 /* the host's files from which those, or the next, were made */
    VEC(struct home_file) cache_files;       /* one with no content is removed */
    VEC(const struct setup_item *) packages; /* the host's caches from which to fill ours */
    /* Directories of the cache that a backend shows in place of the host's if it can, and then names so. */
    VEC(struct cache_alias {
        const char *variable;
        const char *path; /* the host's, as a real path */
        const char *name; /* in the cache */
    }) cache_aliases;
    const struct tool *tool;
    const char *tool_state; /* a host directory that keeps the tool's state, or NULL */
    struct tool_copies tool_copies;
    const char *notice; /* a host directory to show read-only, with NOTICE_NAME in it; or NULL */
};

#define NOTICE_NAME "notice.txt"
#define NOTICE_VARIABLE "AASM_NOTICE"

/* Ordered: each allows at least what the earlier ones do, so `>= ACCESS_READ` means readable. */
enum access { ACCESS_DENIED, ACCESS_UNGRANTED, ACCESS_READ, ACCESS_WRITE };
/* What the policy says of a real path, the baseline aside. */
enum access spec_access(const struct file_spec *files, const char *path);
bool spec_grants_part_of(const struct file_spec *files, const char *directory);
/* The rule of read.deny that covers a real path, or NULL. */
const struct rule *spec_denies(const struct file_spec *files, const char *path);
/* The same for write.deny and write.protect, but for the names that every git directory has. */
const struct rule *spec_forbids_writing(const struct file_spec *files, const char *path);
/* Where `unprotect` lifts a protection. */
strings spec_unprotected(const struct file_spec *files);
/* The grants that open a credential store, by naming it or a path in it. */
strings spec_opened_stores(const struct file_spec *files);

/* Asserted by the caller, and never verified. */
struct identity {
    const char *agent_id, *team_id, *root_agent, *session_id, *trace_id;
};

struct account {
    uid_t uid;
    gid_t gid;
    bool switched; /* --user: the supervisor's identity and groups are dropped */
};

/* In the order of the choices of --trace. */
enum trace_level { TRACE_OFF, TRACE_DENIALS, TRACE_ALL };

enum undo_choice { UNDO_UNSTATED, UNDO_ON, UNDO_OFF };

/* The parts of a spec that come from the caller instead of the policy. */
struct invocation {
    strings argv;
    struct identity identity;
    struct account account;
    const char *enforcement_mode; /* passed on to the program; NULL for the default */
    VEC(int) kept_fds;
    unsigned terminal_fds; /* bit N: descriptor N gets the sandbox's own pseudo-terminal */
    struct endpoint proxy; /* a standalone one; its port is 0 if there is none */
    bool no_proxy, fail_on_denial, learn, vm_emulate;
    enum trace_level trace;
    enum undo_choice undo;
    struct transaction_spec transaction;
};

struct spec {
    struct invocation invocation;
    struct resolved_path workdir;
    strings environment;        /* NAME=VALUE */
    strings removed, delegated; /* names */
    strings expanded;           /* names, whose values environment_expand completes */
    /* Names that get a placeholder if the plan enforces brokering. They may be in `removed` too. */
    strings brokered;
    const struct secrets *secrets;
    named_authorities authorities;
    struct file_spec files;
    struct network_spec network;
    strings syscalls_allowed, syscalls_denied;
    struct leases *leases; /* or NULL */

    VEC(struct requirement) requirements;
    enum request requested[DOMAIN_COUNT];
    unsigned boundaries; /* bit N: enum boundary N is acceptable */
    struct setting minimum_failure, minimum_support;
    notes gaps;       /* what the policy says that has no effect */
    strings warnings; /* those of the gaps that the user would not expect */
    strings unmapped;
};

const struct requirement *spec_requirement(const struct spec *spec, enum control control);
