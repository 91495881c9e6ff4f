/* One table of options drives parsing and --help for every command. */
#pragma once

#include "policy/compose/compose.h"
#include "policy/spec.h"
#include "runner/run/host_link.h"

/* The commands that an option applies to. */
enum audience {
    FOR_RUN = 1 << 0,
    FOR_SHOW = 1 << 1,
    FOR_DATA = 1 << 2,
    FOR_ALL = 1 << 3,
    FOR_LIST = 1 << 4,
    FOR_INSPECT = 1 << 5,
    FOR_VERIFY = 1 << 6,
    FOR_PRUNE = 1 << 7,
    FOR_EXPLAIN = 1 << 8,
    FOR_DIFF = 1 << 9,
    FOR_APPLY = 1 << 10,
    FOR_UNDO = 1 << 11,
    FOR_SUMMARY = 1 << 12,
    FOR_LIVE = 1 << 13,
    FOR_ALLOW = 1 << 14,
    FOR_LOGS = 1 << 15,
    FOR_STOP = 1 << 16,
};

enum output { OUTPUT_DEFAULT = -1, OUTPUT_TEXT, OUTPUT_KV, OUTPUT_JSON };
enum isolation {
    ISOLATION_DEFAULT = -1,
    ISOLATION_AUTO,
    ISOLATION_PROCESS,
    ISOLATION_USERSPACE_KERNEL,
    ISOLATION_MICROVM,
    ISOLATION_NONE
};

/* For those between ISOLATION_AUTO and ISOLATION_NONE. */
static inline enum boundary isolation_boundary(enum isolation isolation) {
    return isolation == ISOLATION_PROCESS   ? BOUNDARY_SHARED_KERNEL
           : isolation == ISOLATION_MICROVM ? BOUNDARY_GUEST_KERNEL
                                            : BOUNDARY_USERSPACE_KERNEL;
}

struct amount {
    bool given;
    uint64_t value;
};

struct options {
    const struct host_link *host_link; /* or NULL */
    struct host_env host_env;          /* its working directory is settled after parsing */
    struct policy_request policy;
    struct invocation invocation;
    const char *workdir, *backend, *report, *summary, *events, *sign_key, *jq;
    enum isolation isolation;
    enum output output;
    const char *path, *key;
    strings requirements;
    struct amount limit, keep, older_than;
    const char *run_id;
    struct amount duration, grace;
    bool save, follow;
    bool dry_run, quiet, help, markdown, stat, protected_too, skip_conflicts, allow_unfinished, here;
};

struct options options_defaults(void);
/* Reads options from `*at` up to the first word or `--`, which it leaves there. Prints an error on failure.
 * The value of each `--env NAME=VALUE` is wiped from the process's command line. */
MUST_USE bool options_parse(struct options *options, unsigned audience, char ***at);
/* For a command whose options and words can come in any order. */
MUST_USE bool options_parse_among_words(struct options *options, unsigned audience, char **arguments,
                                        strings *words);
/* Both are in the form that screen_help takes. */
const char *options_help(unsigned audience);
const char *options_common_help(unsigned audience);
