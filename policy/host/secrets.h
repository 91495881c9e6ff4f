/* Fetches the secrets that a policy brokers, and gives each a placeholder. No error ever quotes one. */
#pragma once

#include "policy/document.h"
#include "policy/host/host_env.h"

enum { MAX_SECRET_BYTES = 8192 };

struct secret {
    const char *name, *value, *placeholder;
    const char *file;   /* the regular file that it came from, as that was named; or NULL */
    const char *within; /* the directory that the file has to stay in */
};

struct secrets {
    VEC(struct secret) found;
    /* PEM blocks. A bound host is verified against the operator's if there are any, and else the system's. */
    strings system_roots, operator_roots;
    const char *system_bundle; /* the real path of the system's, or NULL */
    const char *authority; /* the certificate of a standalone proxy that holds the secrets instead; or NULL */
};

/* The file that $NAME_FILE names, as an absolute path; or NULL. */
const char *secrets_named_file(const struct host_env *host_env, const char *name);
/* The same for $SSL_CERT_FILE. */
const char *secrets_roots_file(const struct host_env *host_env);

/* If the policy brokers a secret, this first makes the process non-dumpable. It then wipes each secret from
 * the environment. */
void secrets_fetch(const struct document *effective, const struct host_env *host_env, struct secrets *out,
                   struct diagnostics *found);
/* Reads only the CA certificates, which a run needs even if a standalone proxy holds the secrets. */
void secrets_fetch_roots(const struct host_env *host_env, struct secrets *out, struct diagnostics *found);
/* Reads `secret->file` as it is now. Returns NULL, or what is wrong. */
const char *secrets_read_again(const struct secret *secret, const char **value);
bool secrets_is_placeholder(const char *text);
const struct secret *secrets_find(const struct secrets *secrets, const char *name);
