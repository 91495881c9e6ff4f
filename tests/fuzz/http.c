/* What a client sends, what it is forwarded as, and the bytes after each head as a server's reply. */
#include "netns/broker_discovery.h"
#include "netns/proxy/broker/inject.h"
#include "netns/proxy/http/replies.h"
#include "netns/proxy/relay/inspect.h"
#include "tests/fuzz/common/input.h"

static void ignore(const struct injection *injection, const struct binding *binding) {
    (void)injection, (void)binding;
}

/* The server has to read one request, and the same one. */
static void forward(const struct http_request *request) {
    struct network_spec network = {0};
    const struct endpoint to = {"svc.test", .port = 443};
    struct injection injection = {&network, &to, ignore, NULL};
    struct buf forwarded = {0};
    struct http_request again = {0};
    PUSH(&network.bindings, (struct binding){"TOKEN", "aasm-token", "secret", "", {.name = "svc.test"}});
    if (!request->connect &&
        http_forward_request(request, &to, false, inject_value, &injection, &forwarded) &&
        !http_parse_request(forwarded.data, forwarded.length, &(size_t){0}, &again) && again.length)
        REQUIRE(again.length == forwarded.length && again.content_length == request->content_length &&
                again.chunked == request->chunked);
    buf_clear(&forwarded);
}

static enum reply_state follow(const struct http_request *request, struct bytes reply, size_t piece) {
    struct http_replies *replies = http_replies_create();
    http_replies_expect(replies, request);
    for (size_t at = 0; at < reply.length; at += piece)
        http_replies_follow(replies, (const char *)reply.data + at,
                            piece < reply.length - at ? piece : reply.length - at);
    enum reply_state state = http_replies_state(replies);
    http_replies_free(replies);
    return state;
}

/* How a reply is cut must not matter, and a complete one must not be complete a byte earlier. */
static void check_reply(const struct http_request *request, struct bytes reply) {
    enum reply_state state = follow(request, reply, reply.length);
    REQUIRE(follow(request, reply, 1 + reply.length / 64) == state);
    if (state == REPLY_COMPLETE)
        REQUIRE(follow(request, (struct bytes){reply.data, reply.length - 1}, reply.length) == REPLY_DUE);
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
        check_reply(&found.request, http_span(data + at, data + input.length));
    }
    broker_discovery_parse(text_slice(input.data, input.length), NEW(struct secrets));
}
