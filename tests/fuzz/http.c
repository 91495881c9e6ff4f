/* What a client sends, what it is forwarded as, and the decision on it under rules and a binding. */
#include "netns/broker_discovery.h"
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/git/push.h"
#include "netns/proxy/http/forward.h"
#include "tests/fuzz/common/input.h"
#include "tests/support/memory_session.h"

static const struct endpoint to = {"svc.test", .port = 443};

/* The server has to read one request, and the same one. */
static void forward(const struct http_request *request) {
    struct buf forwarded = {0};
    struct http_request again = {0};
    if (!request->connect && http_forward_head(request, &to, false, NULL, NULL, &forwarded) &&
        buf_add(&forwarded, "\r\n", CRLF_BYTES) &&
        !http_parse_request(forwarded.data, forwarded.length, &(size_t){0}, &again) && again.length)
        REQUIRE(again.length == forwarded.length && again.content_length == request->content_length &&
                again.chunked == request->chunked);
    buf_clear(&forwarded);
}

/* As RFC 3986 section 5.2.4 has a server do, after it has decoded the path so many times. */
static const char *first_segment(struct bytes path, int decodings) {
    const char *text = text_slice(path.data, path.length);
    while (decodings--) text = percent_decoded((struct bytes){text, strlen(text)});
    const strings segments = text_split(text_replace(text, "\\", "/"), '/');
    strings kept = {0};
    EACH (segment, &segments) {
        if (text_equal(*segment, ".."))
            kept.count -= kept.count > 0;
        else if (!text_equal(*segment, "."))
            PUSH(&kept, *segment);
    }
    return kept.count ? kept.items[0] : "";
}

static void judge(const struct http_request *request, struct bytes body) {
    struct network_spec network = network_with_secret();
    network_add_rule(&network, 0, "GET /ok/**");
    network_add_rule(&network, 0, "git /pushed agent/*");
    network_add_rule(&network, 0, "git /fetched");
    if (decide_request(&network, &to, request, &(struct request_body){body, true}).verdict != VERDICT_ALLOWED)
        return;
    for (int decodings = 1; decodings <= 3; decodings++) {
        const char *first = first_segment(http_path_of(request->path), decodings);
        REQUIRE(text_equal(first, "ok") || text_after(first, "pushed") || text_after(first, "fetched"));
    }
}

static void read_body(struct bytes body) {
    struct push push;
    struct buf report = {0};
    if (!push_parse(body, &push)) REQUIRE(push_write_refusal(&push, "no", &report));
    buf_clear(&report);
    issued_learn_from_body(&(struct issuer){&to, {"GET /%2541", 10}, {"{\"a\":1}", 7}, false},
                           (struct bytes){"application/vnd.git-lfs+json", 28}, body);
}

static bool can_go_on(enum finding_kind kind) {
    return kind == FOUND_OTHER || kind == FOUND_HELLO || kind == FOUND_REQUEST;
}

void fuzz(struct bytes input) {
    const char *data = input.data;
    struct inspector inspector = {0};
    for (size_t at = 0, requests = 0; at < input.length && requests < 8;) {
        struct finding found = {0};
        inspect(&inspector, data + at, input.length - at, &found);
        if (!can_go_on(found.kind) || found.length > input.length - at) break;
        REQUIRE(found.length > 0);
        at += found.length;
        if (found.kind != FOUND_REQUEST) continue;
        requests++;
        forward(&found.request);
        judge(&found.request, http_span(data + at, data + input.length));
        read_body(http_span(data + at, data + input.length));
    }
    broker_discovery_parse(text_slice(input.data, input.length), NEW(struct secrets));
}
