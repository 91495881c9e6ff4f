/* The certificate authorities that the user's tools are set to trust, beside the system's. Where the proxy
 * ends TLS, it verifies the server in their place, so it has to trust the same. */
#pragma once

#include "base/error.h"
#include "policy/spec.h"

#define JAVA_STORE_OPTION "-Djavax.net.ssl.trustStore="

/* PEM blocks. */
struct user_authorities {
    strings all;
    strings unchangeable; /* those of them that no job could have chosen */
};

/* Adds those of a file, or of the files in a directory. One that is missing or unreadable is ignored, since
 * the program could not have used it either. One that is too large or not UTF-8 is an error. */
MUST_USE bool user_authorities_add(const struct spec *spec, const struct named_authority *named,
                                   struct user_authorities *out, struct error *err);
/* Reads a Java trust store, if it is a file that is not denied. False with errno set otherwise. */
MUST_USE bool user_authorities_read_store(const struct spec *spec, const char *path, struct bytes *out);
/* The path of each -Djavax.net.ssl.trustStore in the variables that hold Java's options. */
strings user_authorities_java_stores(const strings *environment);
