/* What the toolchain entries find of the user's set-up: programs, settings and caches. */
#pragma once

#include "policy/document.h"
#include "policy/host/git.h"
#include "policy/setup/entry.h"

#define SETUP_ITEMS(X)                                                                                       \
    X(SETUP_READ, "reads")      /* a path of ${TOOLCHAINS} */                                                \
    X(SETUP_HIDE, "hides")      /* a path in one of those, which is treated as a credential store */         \
    X(SETUP_VARIABLE, "passes") /* `name` and `value` */                                                     \
    X(SETUP_CACHE, "sets")      /* the same, if there is a cache. `sources` may have its path outside */     \
    X(SETUP_FILE, "writes")     /* `name` in the home; or `in_cache`, if there is a cache */                 \
    X(SETUP_PACKAGES, "copies_from") /* `name`, as the lock files in `sources` list them */                  \
    X(SETUP_DROPPED, "drops")   /* a setting that could change a result. `value` says where it is from */    \
    X(SETUP_IGNORED, "ignores") /* one that could not, or a secret */
enum setup_item_kind { SETUP_ITEMS(AS_ENUM) };
extern const char *const setup_item_tokens[];

struct setup_item {
    enum setup_item_kind kind;
    const struct toolchain_entry *entry; /* NULL for what is found through PATH */
    const char *name, *value, *in_cache;
    strings sources; /* the host's files that it comes from */
};

enum { MAX_CERTIFICATE_FILES = 1024 };

/* A setting by which a tool trusts a certificate authority. */
struct named_authority {
    const char *setting;  /* for a message */
    const char *value;    /* a file, a directory, or PEM text */
    const char *override; /* a variable that gives the tool another file instead, or NULL */
    bool is_changeable;   /* a job could have written the setting */
};
typedef VEC(struct named_authority) named_authorities;

struct setup {
    VEC(struct setup_item) items;
    named_authorities authorities;
    strings listed;  /* directories whose entries are granted one by one */
    strings skipped; /* a note for each directory that was too large to search */
    const toolchain_entries *entries;
};

struct setup_request {
    const struct host_env *host_env;
    const struct git_repository *git;
    const rules *writable; /* normalised. An earlier run could have planted anything in these */
    strings passed;        /* the variables that the policy passes or brokers by name */
    bool wants_toolchains, wants_settings, wants_git;
    bool ends_tls; /* the proxy may, so the project's own settings are read for their authorities */
    struct diagnostics *found;
};

struct setup setup_find(const struct setup_request *request);
/* The paths that one program needs, wherever it is. */
strings setup_paths_of(const char *program, const struct setup_request *request, struct setup *setup);
strings setup_paths(const struct setup *setup);
