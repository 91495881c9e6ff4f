#include "netns/event.h"

const char *const subject_tokens[] = {SUBJECTS(AS_TOKEN)};

const char *egress_event_outcome(const struct egress_event *event) {
    return verdict_refuses(event->verdict)     ? "refused"
           : event->verdict == VERDICT_ALLOWED ? "allowed"
                                               : "failed";
}

static const char *cause_of(const struct egress_event *event) {
    const char *detail = event->detail;
    switch ((enum verdict)event->verdict) {
    case VERDICT_UNLISTED: return *detail ? detail : "it is not on the allowlist";
    case VERDICT_DENYLIST: return text_format("network.denylist holds %s", *detail ? detail : "it");
    case VERDICT_GUARDED:
        return text_format("%s is private, local or reserved, so it has to be named",
                           *detail ? detail : "it");
    case VERDICT_EXPIRED: return RULES_EXPIRED;
    case VERDICT_TLS_NAME: return text_format("the TLS server name was %s", detail);
    case VERDICT_HTTP_HOST: return text_format("the HTTP request was for %s", detail);
    case VERDICT_UNTRUSTED:
        return text_format("its certificate cannot be verified (%s); name its authority in SSL_CERT_FILE",
                           detail);
    case VERDICT_CONCURRENT:
    case VERDICT_TOTAL:
    case VERDICT_BYTES:
    case VERDICT_RATE: return text_format("network.ceilings.%s was reached", verdict_tokens[event->verdict]);
    case VERDICT_FOREIGN:
        return text_format(
            "%s holds a credential that is not the brokered one; exclusive: false on the entry in "
            "credentials.brokered lets others through",
            detail);
    case VERDICT_REVOKED:
    case VERDICT_HTTP_RULE:
    case VERDICT_FETCH_RULE:
    case VERDICT_PUSH_RULE:
    case VERDICT_OTHER_ACCOUNT:
    case VERDICT_OTHER_USER:
    case VERDICT_MALFORMED:
    case VERDICT_CAPACITY:
    case VERDICT_FAILED:
    case VERDICT_CUT_OFF:
    case VERDICT_ALLOWED:
    case VERDICT_COUNT: break;
    }
    return detail;
}

const char *egress_event_text(const struct egress_event *event) {
    bool name = event->subject == SUBJECT_NAME;
    const char *what = *event->destination ? event->destination : name ? "a DNS query" : "a connection";
    if (*event->destination && name) what = text_format("the name %s", what);
    if (event->subject == SUBJECT_PUBLISHED) what = text_format("%s inside", what);
    if (*event->request) what = text_format("%s on %s", event->request, what);
    /* One lookup is several queries, so their number would mislead. */
    const char *times = event->count > 1 && !name ? text_format(" %ju times", (uintmax_t)event->count) : "";
    if (event->subject == SUBJECT_CREDENTIAL)
        return text_format("sent %s to %s%s", event->detail, what, times);
    if (event->verdict == VERDICT_ALLOWED) return text_format("allowed %s%s", what, times);
    return text_format("%s %s%s: %s",
                       event->verdict == VERDICT_FAILED    ? "could not reach"
                       : event->verdict == VERDICT_CUT_OFF ? "could not deliver to"
                       : event->verdict == VERDICT_REVOKED ? "cut"
                                                           : "refused",
                       what, times, cause_of(event));
}

const char *egress_event_request_flag(const struct egress_event *event) {
    const char *option = event->verdict == VERDICT_HTTP_RULE    ? "--allow-http"
                         : event->verdict == VERDICT_FETCH_RULE ? "--allow-git-fetch"
                                                                : "--allow-git-push";
    return *event->grant ? text_format("%s %s", option, text_for_shell(event->grant)) : NULL;
}

const char *egress_event_advice(const struct egress_event *event) {
    const char *flag = egress_event_request_flag(event);
    return text_format("%s%s%s", egress_event_text(event), flag ? "; to allow it: " : "", flag ? flag : "");
}

const char *egress_event_grant(const struct egress_event *event) {
    struct endpoint to;
    const char *grant =
        event->verdict == VERDICT_GUARDED && *event->detail ? event->detail : event->destination;
    if (event->verdict != VERDICT_GUARDED && (event->verdict != VERDICT_UNLISTED || *event->detail))
        return NULL;
    if (!endpoint_parse(grant, strlen(grant), 0, &to)) return NULL;
    return *to.name || address_needs(&to.address) != REACH_NEVER ? grant : NULL;
}
