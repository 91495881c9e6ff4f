/* One of the proxy's decisions, and how often it was made. */
#pragma once

#include "policy/net/egress.h"

/* The limit on distinct events. Half is reserved for refusals, so that allowed traffic cannot push them
 * out. */
enum { MAX_EGRESS_EVENTS = 2048 };

#define SUBJECTS(X)                                                                                          \
    X(SUBJECT_NAME, "name")                                                                                  \
    X(SUBJECT_CONNECTION, "connection")                                                                      \
    X(SUBJECT_REQUEST, "request") X(SUBJECT_PUBLISHED, "published") X(SUBJECT_CREDENTIAL, "credential")
enum subject { SUBJECTS(AS_ENUM) SUBJECT_COUNT };
extern const char *const subject_tokens[];

/* Its texts are printable ASCII, with no quote or backslash. */
struct egress_event {
    uint32_t subject, verdict;
    char destination[ENDPOINT_TEXT_SIZE]; /* empty if the client never named one */
    char detail[ENDPOINT_TEXT_SIZE]; /* the refused address, the claimed name, a reason, or a secret's name */
    uint64_t count;
    char request[ENDPOINT_TEXT_SIZE]; /* a method and a path, with no query; or empty */
    char grant[ENDPOINT_TEXT_SIZE];   /* the value of a flag that would have allowed it; or empty */
};

#define RULES_EXPIRED "the run's rules have expired, and aasm has not renewed them"

struct egress_totals {
    uint64_t connections, bytes_sent, bytes_received;
    uint64_t unlisted_refusals, unlisted_others; /* decisions that found the list of events full */
};

struct egress_log {
    VEC(struct egress_event) events; /* in the order in which each first happened */
    struct egress_totals totals;
    const char *breakdown; /* how the proxy ended, if that was before its work was done */
};

/* "refused", "failed" or "allowed". */
const char *egress_event_outcome(const struct egress_event *event);
/* A line for the summary. */
const char *egress_event_text(const struct egress_event *event);
/* For a request: the flag that would have allowed it, quoted for a shell; or NULL. */
const char *egress_event_request_flag(const struct egress_event *event);
/* The line for the summary, with that flag. */
const char *egress_event_advice(const struct egress_event *event);
/* The value of --allow-host that would have allowed it, or NULL if none would. */
const char *egress_event_grant(const struct egress_event *event);
