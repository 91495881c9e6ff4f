/* What the program gets instead of brokered secrets: placeholders, and the files that make its TLS clients
 * trust the run's certificate authority. */
#pragma once

#include "backends/capabilities.h"
#include "base/format/codec.h"

#define TRUST_FILES(X) X(TRUST_BUNDLE, "bundle.pem") X(TRUST_EXTRA, "extra.pem") X(TRUST_JAVA, "cacerts")
enum trust_file { TRUST_FILES(AS_ENUM) TRUST_FILE_COUNT };
extern const char *const trust_file_names[];

struct trust {
    strings roots, extra;      /* PEM blocks: the system's, and what clients with roots of their own lack */
    strings unchangeable;      /* those of the user's that no job could have chosen */
    strings java_roots;        /* those of the stores that Java would use */
    const char *java_store;    /* the real path of the default Java's trust store, or NULL */
    struct bytes java_entries; /* its content, if that can be extended */
    struct bytes files[TRUST_FILE_COUNT];
};

/* Reads the certificates that the program would trust. Fails on a file that is too large or not UTF-8. */
MUST_USE bool trust_gather(const struct spec *spec, struct trust **out, struct error *err);
/* The certificates against which the proxy verifies the hosts whose TLS it ends. */
strings trust_roots_for_proxy(const struct trust *trust, const struct network_spec *network);
/* Fills in `files`. */
void trust_complete(struct trust *trust, const char *authority);

/* Adds the placeholders, and the variables that lead clients to the files in `directory`. Java prints
 * JAVA_TOOL_OPTIONS on stderr, so that is left out if ours is mounted over its trust
 * store (`java_covered`). */
void trust_announce(const struct spec *spec, const char *directory, bool java_covered, strings *environment);
/* Offers the controls that need a brokering proxy, or withholds them if `problem` is set. */
void trust_offer_brokering(struct capabilities *capabilities, const char *problem);
void trust_narrow(const struct spec *spec, struct capabilities *capabilities);
