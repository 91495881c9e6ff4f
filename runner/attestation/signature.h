/* Ed25519 and ECDSA P-256, through aasm-sign. */
#pragma once

#include "base/error.h"
#include "base/format/codec.h"

#include <sys/stat.h>

struct signing_key {
    struct bytes pem;
    const char *id;
    struct stat file;
};

const char *signature_program(void);
/* For a message. It never holds a private key that was given in place of a path. */
const char *signature_key_name(const char *path);
/* Reads a key from a file or a pipe, and tries it. Before a private one, it makes the process non-dumpable.
 * NULL on failure. */
const struct signing_key *signature_load_key(const char *path, bool is_private, struct error *err);
MUST_USE bool signature_make(const struct signing_key *key, struct bytes message, struct bytes *out,
                             struct error *err);
/* False if that could not be found out. */
MUST_USE bool signature_check(const struct signing_key *key, struct bytes message, struct bytes signature,
                              bool *holds, struct error *err);
