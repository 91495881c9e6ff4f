/* Tells a signal that was sent to our process group from one that was sent to us alone. Their siginfo is the
 * same, so a child waits in the group with every signal blocked, and is asked whether it has that one pending
 * too. */
#pragma once

#include "base/loop.h"
#include "base/os/process.h"

#include <stdint.h>

typedef void signal_forwarder(void *owner, int signal, bool to_group);

struct signal_witness {
    struct process process;
    int channel;
    uint64_t unanswered; /* bit N - 1: signal N */
    signal_forwarder *forward;
    void *owner;
    struct loop_source source;
};

#define SIGNAL_WITNESS_NONE ((struct signal_witness){.channel = -1})

MUST_USE bool signal_witness_start(struct signal_witness *witness, struct loop *loop,
                                   signal_forwarder *forward, void *owner, struct error *err);
/* Leads to one call of `forward`, now or from the loop. With no witness, a signal counts as sent to us alone
 * unless it is `known_for_group`. */
void signal_witness_ask(struct signal_witness *witness, int signal, bool known_for_group);
/* Kills it. The caller reaps `process`. */
void signal_witness_stop(struct signal_witness *witness);
