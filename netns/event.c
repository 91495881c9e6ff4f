#include "netns/event.h"

const char *const subject_tokens[] = {SUBJECTS(AS_TOKEN)};

const char *egress_event_verdict(const struct egress_event *event) {
    return ruling_refuses(event->ruling) ? "refused" : event->ruling == RULING_ALLOWED ? "allowed" : "failed";
}

static const char *cause_of(const struct egress_event *event) {
    const char *detail = event->detail;
    switch ((enum ruling)event->ruling) {
    case RULING_UNLISTED: return *detail ? detail : "it is not on the allowlist";
    case RULING_DENYLIST: return text_format("network.denylist holds %s", *detail ? detail : "it");
    case RULING_GUARDED:
        return text_format("%s is private, local or reserved, so it has to be named",
                           *detail ? detail : "it");
    case RULING_TLS_NAME: return text_format("the TLS server name was %s", detail);
    case RULING_HTTP_HOST: return text_format("the HTTP request was for %s", detail);
    case RULING_UNTRUSTED:
        return text_format("its certificate cannot be verified (%s); name its authority in SSL_CERT_FILE",
                           detail);
    case RULING_CONCURRENT:
    case RULING_TOTAL:
    case RULING_BYTES:
    case RULING_RATE: return text_format("network.ceilings.%s was reached", ruling_tokens[event->ruling]);
    case RULING_MALFORMED:
    case RULING_CAPACITY:
    case RULING_FAILED:
    case RULING_CUT_OFF:
    case RULING_ALLOWED:
    case RULING_COUNT: break;
    }
    return detail;
}

const char *egress_event_text(const struct egress_event *event) {
    bool name = event->subject == SUBJECT_NAME;
    const char *what = *event->destination ? event->destination : name ? "a DNS query" : "a connection";
    if (*event->destination && name) what = text_format("the name %s", what);
    if (event->subject == SUBJECT_PUBLISHED) what = text_format("%s inside", what);
    /* One lookup is several queries, so their number would mislead. */
    const char *times = event->count > 1 && !name ? text_format(" %ju times", (uintmax_t)event->count) : "";
    if (event->subject == SUBJECT_CREDENTIAL)
        return text_format("sent %s to %s%s", event->detail, what, times);
    if (event->ruling == RULING_ALLOWED) return text_format("allowed %s%s", what, times);
    return text_format("%s %s%s: %s",
                       event->ruling == RULING_FAILED    ? "could not reach"
                       : event->ruling == RULING_CUT_OFF ? "could not deliver to"
                                                         : "refused",
                       what, times, cause_of(event));
}

const char *egress_event_grant(const struct egress_event *event) {
    struct endpoint to;
    const char *grant =
        event->ruling == RULING_GUARDED && *event->detail ? event->detail : event->destination;
    if (event->ruling != RULING_GUARDED && (event->ruling != RULING_UNLISTED || *event->detail)) return NULL;
    if (!endpoint_parse(grant, strlen(grant), 0, &to)) return NULL;
    return *to.name || address_needs(&to.address) != REACH_NEVER ? grant : NULL;
}
