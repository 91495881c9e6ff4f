/* One record of a run's event log. docs/schemas has its form. */
#pragma once

#include "policy/document.h"

#define EVENTS_SCHEMA "aasm.execution.events/1"

/* How the line begins up to which an unfinished run's receipt seals its log. */
#define START_EVENT_OPENING "\n{\"type\":\"start\""
/* The cause of an `unseen` event, if refusals were made that the run has no count of. */
#define CAUSE_UNKNOWN_DECISIONS "unknown_decisions"

/* Any text but the first two may be NULL. */
struct log_entry {
    const char *type, *source;
    enum domain domain;
    const char *action, *target, *cause, *detail;
    const char *rule;        /* where the policy says so */
    const char *key, *grant; /* the policy's list and the entry that would allow it */
    const char *flag;        /* the same, for a shell */
    uint64_t count;
    const char *identity; /* if `detail` changes with the count, what tells this entry from others instead */
    bool probe;           /* programs often make this call without needing it to succeed */
    bool routine;         /* it is no plausible cause of a failure */
};
typedef VEC(struct log_entry) log_entries;
