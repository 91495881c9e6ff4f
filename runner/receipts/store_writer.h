/* Writes one run's files in the store. Whenever the writer is killed, they are a whole receipt and a log that
 * starts as that receipt says. */
#pragma once

#include "base/format/codec.h"
#include "base/loop.h"
#include "base/os/process.h"
#include "runner/attestation/signature.h"
#include "runner/receipts/store.h"

enum update_kind {
    UPDATE_BEGIN,    /* the start of the log, and a receipt whose end is unobserved */
    UPDATE_APPEND,   /* more of the log */
    UPDATE_REVISE,   /* the whole log, and another receipt whose end is unobserved */
    UPDATE_FINISH,   /* the whole log, and the final receipt */
    UPDATE_ATTEST,   /* those again, and a predicate */
    UPDATE_WITHDRAW, /* the sandbox could not be set up, so there was no run */
};

struct store_update {
    uint32_t kind;
    struct stored run; /* under the name that it is to have */
    uint32_t offset;   /* of `log` in the file */
    struct bytes log;
    const char *receipt, *predicate;
};

/* The caller sets the first four members, and zeroes the rest. */
struct store_writer {
    const struct host_env *host_env;
    struct loop *loop;             /* until the run is finished or withdrawn */
    const struct signing_key *key; /* or NULL */
    const char *companion;         /* one more file to sync with these; or NULL */

    struct stored run;
    bool is_open, is_finished;
    bool has_synced;
    int log;
    size_t length; /* of what the log has */
    struct loop_source timer;
    bool sync_is_due;
    struct process syncer;
};

MUST_USE bool store_writer_apply(struct store_writer *writer, const struct store_update *update,
                                 struct error *err);
/* Waits until the files are on the disk. */
void store_writer_close(struct store_writer *writer);
