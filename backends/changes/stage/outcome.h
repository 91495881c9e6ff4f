/* What came of a transaction. It is fixed in size, so that it crosses a socket in one write. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define TRANSACTION_REFUSALS(X)                                                                              \
    X(REFUSAL_NONE, NULL)                                                                                    \
    X(REFUSAL_DRIFT, "base_drift")                                                                           \
    X(REFUSAL_PROTECTED, "protected_path_not_approved")                                                      \
    X(REFUSAL_NOT_CLOSED, "not_closed")                                                                      \
    X(REFUSAL_LOCK, "lock_unavailable") X(REFUSAL_INTERRUPTED, "apply_interrupted")
enum transaction_refusal { TRANSACTION_REFUSALS(AS_ENUM) };
extern const char *const transaction_refusal_tokens[];

/* What no transaction covers. It ends with NULL. */
extern const char *const not_transactional_tokens[];

enum { HEX_DIGEST_SIZE = 65, TALLY_SIZE = 256 };

struct transaction_outcome {
    bool committed,
        discarded; /* with neither, what it changed is kept for aasm apply, unless it is REFUSAL_NOT_CLOSED */
    bool needs_approval;
    enum transaction_refusal refusal;
    struct error problem;   /* with a refusal: its cause */
    uint64_t staged;        /* the number of changes */
    char tally[TALLY_SIZE]; /* the same in words; "" if there is none */
    /* Zeroed unless it is committed. */
    uint64_t added, modified, deleted;
    char base_digest[HEX_DIGEST_SIZE], result_digest[HEX_DIGEST_SIZE], diff_digest[HEX_DIGEST_SIZE];
};
