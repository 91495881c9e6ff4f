/* A policy as data: lists of rules and single settings, each of which remembers where it was written. */
#pragma once

#include "base/os/resolved_path.h"
#include "base/pattern.h"
#include "policy/diagnostics.h"
#include "policy/net/host_pattern.h"
#include "policy/vocabulary.h"

enum entry_kind {
    ENTRY_PATH,
    ENTRY_HOST,
    ENTRY_HTTP,
    ENTRY_GIT,
    ENTRY_PIN,
    ENTRY_PORT,
    ENTRY_PORT_PAIR,
    ENTRY_VARIABLE,
    ENTRY_ASSIGNMENT,
    ENTRY_CREDENTIAL,
    ENTRY_SYSCALL,
    ENTRY_CAPABILITY,
    ENTRY_BOUNDARY,
    ENTRY_DOMAIN,
    ENTRY_TEXT,
};

/* How the tiers of a cascade combine. */
enum merge { MERGE_INTERSECT, MERGE_UNITE };

#define LISTS(X)                                                                                             \
    X(LIST_READ, "filesystem.read.allow", ENTRY_PATH, MERGE_INTERSECT)                                       \
    X(LIST_READ_DENY, "filesystem.read.deny", ENTRY_PATH, MERGE_UNITE)                                       \
    X(LIST_WRITE, "filesystem.write.allow", ENTRY_PATH, MERGE_INTERSECT)                                     \
    X(LIST_WRITE_DENY, "filesystem.write.deny", ENTRY_PATH, MERGE_UNITE)                                     \
    X(LIST_PROTECT, "filesystem.write.protect", ENTRY_PATH, MERGE_UNITE)                                     \
    X(LIST_UNPROTECT, "filesystem.write.unprotect", ENTRY_PATH, MERGE_UNITE)                                 \
    X(LIST_SOCKETS, "ipc.unix_sockets", ENTRY_PATH, MERGE_INTERSECT)                                         \
    X(LIST_HOSTS, "network.allowlist", ENTRY_HOST, MERGE_INTERSECT)                                          \
    X(LIST_HOSTS_DENY, "network.denylist", ENTRY_HOST, MERGE_UNITE)                                          \
    X(LIST_HTTP, "network.http", ENTRY_HTTP, MERGE_UNITE)                                                    \
    X(LIST_GIT, "network.git", ENTRY_GIT, MERGE_UNITE)                                                       \
    X(LIST_PINS, "network.hosts", ENTRY_PIN, MERGE_INTERSECT)                                                \
    X(LIST_HOST_PORTS, "network.host_ports", ENTRY_PORT, MERGE_INTERSECT)                                    \
    X(LIST_PUBLISH, "network.publish", ENTRY_PORT_PAIR, MERGE_INTERSECT)                                     \
    X(LIST_ENV, "environment.allow", ENTRY_VARIABLE, MERGE_INTERSECT)                                        \
    X(LIST_ENV_SET, "environment.set", ENTRY_ASSIGNMENT, MERGE_UNITE)                                        \
    X(LIST_BROKERED, "credentials.brokered", ENTRY_CREDENTIAL, MERGE_INTERSECT)                              \
    X(LIST_SECRET_FILES, "credentials.files", ENTRY_PATH, MERGE_UNITE)                                       \
    X(LIST_SYSCALLS, "syscalls.allow", ENTRY_SYSCALL, MERGE_INTERSECT)                                       \
    X(LIST_SYSCALLS_DENY, "syscalls.deny", ENTRY_SYSCALL, MERGE_UNITE)                                       \
    X(LIST_CAPABILITIES, "capabilities.allow", ENTRY_CAPABILITY, MERGE_INTERSECT)                            \
    X(LIST_CAPABILITIES_DENY, "capabilities.deny", ENTRY_CAPABILITY, MERGE_UNITE)                            \
    X(LIST_BOUNDARIES, "isolation.boundaries", ENTRY_BOUNDARY, MERGE_INTERSECT)                              \
    X(LIST_DEGRADED, "isolation.allow_degraded", ENTRY_DOMAIN, MERGE_INTERSECT)                              \
    X(LIST_LEASES, "authority.leases", ENTRY_DOMAIN, MERGE_UNITE)                                            \
    X(LIST_UNMAPPED, "unmapped", ENTRY_TEXT, MERGE_UNITE)
enum list_id { LISTS(AS_ENUM) LIST_COUNT };

enum unit { UNIT_CHOICE, UNIT_COUNT, UNIT_BYTES, UNIT_SECONDS, UNIT_MILLI };

#define SETTINGS(X)                                                                                          \
    X(SETTING_BASELINE, "filesystem.baseline", UNIT_CHOICE, baseline_tokens)                                 \
    X(SETTING_CACHE, "filesystem.cache", UNIT_CHOICE, cache_tokens)                                          \
    X(SETTING_GIT_IDENTITY, "filesystem.git_identity", UNIT_CHOICE, git_identity_tokens)                     \
    X(SETTING_USER_SETTINGS, "filesystem.settings", UNIT_CHOICE, git_identity_tokens)                        \
    X(SETTING_UNDOABLE, "filesystem.undoable", UNIT_CHOICE, undoable_tokens)                                 \
    X(SETTING_UNDO_BYTES, "filesystem.max_undo_bytes", UNIT_BYTES, NULL)                                     \
    X(SETTING_TRANSACTION, "filesystem.transaction", UNIT_CHOICE, transaction_tokens)                        \
    X(SETTING_ASK, "network.ask", UNIT_CHOICE, ask_tokens)                                                   \
    X(SETTING_EGRESS_BROKER, "egress.posture", UNIT_CHOICE, broker_tokens)                                   \
    X(SETTING_CREDENTIAL_BROKER, "credentials.posture", UNIT_CHOICE, broker_tokens)                          \
    X(SETTING_MIN_FAILURE, "isolation.evidence_minimum.failure_posture", UNIT_CHOICE,                        \
      failure_posture_tokens)                                                                                \
    X(SETTING_MIN_SUPPORT, "isolation.evidence_minimum.support", UNIT_CHOICE, support_tokens)                \
    X(SETTING_CONCURRENT, "network.ceilings.max_concurrent_connections", UNIT_COUNT, NULL)                   \
    X(SETTING_CONNECTIONS, "network.ceilings.max_connections_total", UNIT_COUNT, NULL)                       \
    X(SETTING_EGRESS_BYTES, "network.ceilings.max_egress_bytes", UNIT_BYTES, NULL)                           \
    X(SETTING_CONNECT_RATE, "network.ceilings.max_connections_per_second", UNIT_COUNT, NULL)                 \
    X(SETTING_MEMORY, "resources.max_memory_bytes", UNIT_BYTES, NULL)                                        \
    X(SETTING_PIDS, "resources.max_pids", UNIT_COUNT, NULL)                                                  \
    X(SETTING_OPEN_FILES, "resources.max_open_files", UNIT_COUNT, NULL)                                      \
    X(SETTING_FILE_SIZE, "resources.max_file_size_bytes", UNIT_BYTES, NULL)                                  \
    X(SETTING_CPU_SECONDS, "resources.max_cpu_seconds", UNIT_SECONDS, NULL)                                  \
    X(SETTING_WALL_CLOCK, "resources.max_wall_clock_seconds", UNIT_SECONDS, NULL)                            \
    X(SETTING_CPUS, "resources.max_cpus", UNIT_MILLI, NULL)                                                  \
    X(SETTING_TMP_BYTES, "resources.max_tmp_bytes", UNIT_BYTES, NULL)
enum setting_id { SETTINGS(AS_ENUM) SETTING_COUNT };

extern const struct list_info {
    const char *key;
    enum entry_kind entry;
    enum merge merge;
} list_info[LIST_COUNT];

static inline bool list_takes_patterns(enum list_id id) {
    return id == LIST_READ_DENY || id == LIST_WRITE_DENY || id == LIST_PROTECT || id == LIST_UNPROTECT;
}

extern const struct setting_info {
    const char *key;
    enum unit unit;
    const char *const *choices;
} setting_info[SETTING_COUNT];

enum { PORT_OF_HTTP = 80, PORT_OF_HTTPS = 443 };

/* The proxy tries each rule on each request. A path or a branch counts as one. */
enum { MAX_REQUEST_RULES = 1000 };
#define TOO_MANY_REQUEST_RULES                                                                               \
    "there are more than %d paths, repositories and branches in rules; use * and **"

/* A credential's `exclusive`. Within a tier, the later of these wins. */
enum exclusive { EXCLUSIVE_UNSTATED, EXCLUSIVE_FALSE, EXCLUSIVE_TRUE };

struct rule {
    const char *text; /* canonical; a path is as written until it is resolved, and real afterwards */
    /* A pin's address, a variable's value, a credential's header, or the name of the secret in a file. */
    const char *value;
    const char *variable; /* of a credential */
    const struct host_pattern *host;
    const struct lease *lease;          /* of authority.leases, after the cascade */
    const struct request_rule *request; /* of network.http and network.git */
    unsigned tier;    /* of those, after the cascade: from 1, among the tiers that have any */
    bool takes_flags; /* the command line's rules join that tier */
    enum exclusive exclusive;
    const struct resolved_path *place;
    const char *unresolved;     /* the absolute path that led to `place` */
    struct pattern pattern;     /* of a path with a `*`, whose `place` is then the base; otherwise zeroed */
    const pattern_list *lifted; /* where `unprotect` lifts this protection; NULL if nowhere */
    bool liftable;              /* --unprotect would lift it */
    bool refuses;               /* it is of write.deny, so no version of the path is ever held */
    bool git_control;           /* it stands for what git acts on in every repository, and has no `place` */
    bool implicit;            /* aasm derived the path or the host; such a path unlocks no credential path */
    bool optional;            /* a credential or a port that a run can do without */
    const char *derived_from; /* the variable for several paths that this is one of; or NULL */
    struct origin origin;
};
typedef VEC(struct rule) rules;

enum list_state { STATE_ABSENT, STATE_EMPTY, STATE_LISTED };

struct list {
    enum list_state state; /* if the tiers have nothing in common, STATE_LISTED with no rules */
    struct origin origin;
    rules rules;
};

/* A lower value is a stricter one. */
struct setting {
    bool stated;
    uint64_t value;
    struct origin origin;
};

enum permission { PERMISSION_DENY, PERMISSION_ASK, PERMISSION_ALLOW, PERMISSION_COUNT };

/* An entry of `tools`. */
struct tool_rule {
    const char *name;
    enum permission permission;
    bool has_limits; /* which only a gateway enforces */
    struct origin origin;
};

/* In `include`, the profile of the tool form that is being run, if any. */
#define INCLUDE_TOOL "${TOOL}"
/* How the entry for `tools` in LIST_UNMAPPED starts. */
#define UNMAPPED_TOOLS "tools: "

struct document {
    struct origin origin;
    struct list lists[LIST_COUNT];
    struct setting settings[SETTING_COUNT];
    rules includes;
    bool includes_tool;
    bool takes_flags;
    rules exclusive; /* after the cascade: each tier's bindings that state `exclusive: true`, kept or not */
    VEC(struct tool_rule) tool_rules;
    VEC(struct lease) leases; /* LIST_LEASES has their domains */
    struct tool *tool;        /* its own, or else the first that it includes; may be NULL */
};
typedef VEC(struct document *) documents;

/* Marks a list as stated, with nothing added to it. */
void document_state(struct document *document, enum list_id id, struct origin origin);
void document_add(struct document *document, enum list_id id, struct rule rule);
/* Allows the host of a request rule: on its port, or else on those of HTTPS and HTTP. */
void document_allow_ruled_host(struct document *document, const struct rule *rule);
struct rule rule_of_host(struct host_pattern host, struct origin origin);
void document_tighten(struct document *document, enum setting_id id, const struct setting *setting);
/* A document that states anything about the network closes the parts that it leaves out. */
void document_close_network(struct document *document, struct origin origin);
/* Unites the lists, and takes the stricter settings. */
void document_merge(struct document *into, const struct document *from);

/* The origin of the rule that withholds a capability, or NULL if none does. */
const struct origin *document_restricts(const struct document *document, const char *capability);
/* " (tier N)" for a request rule of a policy in which several tiers have them, and otherwise "". */
const char *rule_tier_text(const struct document *effective, const struct rule *rule);
const char *setting_text(enum setting_id id, uint64_t value);
/* The last part of a dotted key. */
const char *key_name(const char *key);
