/* An in-toto Statement about a run's files, in a DSSE envelope. */
#pragma once

#include "base/format/json.h"
#include "runner/attestation/signature.h"

/* The receipt, and then the event log. */
enum { SUBJECT_FILES = 2 };

struct attested_file {
    const char *name;
    struct bytes content;
};

/* `predicate` is a JSON object. `*out` is one line. */
MUST_USE bool envelope_make(const struct signing_key *key, const struct attested_file subjects[SUBJECT_FILES],
                            const char *predicate, const char **out, struct error *err);
/* Returns the statement, if `key` signed the file at `path` and its subjects have this content; otherwise
 * NULL. */
struct json_object *envelope_verify(const struct signing_key *key, const char *path,
                                    const struct attested_file subjects[SUBJECT_FILES], struct error *err);
