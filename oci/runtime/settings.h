/* What the operator has told aasm-oci. A hook gets it as arguments, since runtimes differ in the environment
 * that they pass. */
#pragma once

#include "base/error.h"
#include "policy/host/host_env.h"

struct settings {
    struct host_env host_env;
    const char *policies;
    const char *runtime, *sign_key; /* either may be NULL */
    bool help;
    /* For the hooks that we add. Each may be NULL. */
    const char *runtime_root; /* the runtime's --root, within which a container's id is unique */
    const char *exec_socket;  /* with hooks alone: where aasm-exec listens */
    const char *refusal;      /* Podman drops what precreate says, so createRuntime says it */
};

/* Takes our own options out of `words`, up to `exec` or `--`. */
MUST_USE bool settings_read(char **words, struct settings *out, strings *others, struct error *err);
strings settings_arguments(const struct settings *settings);

/* Holds each monitor's socket, and is mounted in every container. */
const char *settings_sockets(const struct settings *settings);
const char *settings_resolver(const struct settings *settings);
const char *settings_lock(const struct settings *settings, const char *id, const char *bundle);
/* Creates the state directory, the directory of sockets and resolv.conf. */
MUST_USE bool settings_prepare(const struct settings *settings, struct error *err);
