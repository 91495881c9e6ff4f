/* What a tree gets in place of its secrets: placeholders, and files by which its clients trust the run's
 * authority. */
#pragma once

#include "backends/capabilities.h"
#include "base/format/codec.h"

#define TRUST_FILES(X) X(TRUST_BUNDLE, "bundle.pem") X(TRUST_EXTRA, "extra.pem") X(TRUST_JAVA, "cacerts")
enum trust_file { TRUST_FILES(AS_ENUM) TRUST_FILE_COUNT };
extern const char *const trust_file_names[];

struct trust {
    strings roots, extra;      /* PEM blocks: the system's, and what clients with roots of their own lack */
    const char *java_store;    /* the real path of the default Java's, or NULL */
    struct bytes java_entries; /* that store, if it can be extended */
    struct bytes files[TRUST_FILE_COUNT];
};

/* Reads the certificates that the program would trust. Fails if a file is too large or in another encoding.
 */
MUST_USE bool trust_gather(const struct spec *spec, struct trust **out, struct error *err);
/* Fills in `files`. */
void trust_complete(struct trust *trust, const char *authority);

/* Adds the placeholders, and the variables that lead clients to the files in `directory`. Java announces its
 * variable on stderr, so that is left out if its own store is `java_covered` with ours. */
void trust_announce(const struct spec *spec, const char *directory, bool java_covered, strings *environment);
/* For a backend that has a proxy, or if `problem` is set cannot have one. */
void trust_offer_brokering(struct capabilities *capabilities, const char *problem);
void trust_narrow(const struct spec *spec, struct capabilities *capabilities);
