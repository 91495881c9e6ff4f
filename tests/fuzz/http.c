/* What a client sends, what it is forwarded as, and the same bytes as a server's reply. */
#include "netns/broker_discovery.h"
#include "netns/proxy/broker/inject.h"
#include "netns/proxy/relay/inspect.h"
#include "tests/fuzz/common/input.h"

static void ignore(const struct injection *injection, const struct binding *binding) {
    (void)injection, (void)binding;
}

/* The server has to read one request, and the same one. */
static void forward(const struct http_request *request, struct bytes input) {
    struct network_spec network = {0};
    const struct endpoint to = {"svc.test", .port = 443};
    struct injection injection = {&network, &to, ignore, NULL};
    struct buf forwarded = {0};
    struct http_request again = {0};
    PUSH(&network.bindings, (struct binding){"TOKEN", "aasm-token", "secret", "", {.name = "svc.test"}});
    if (!request->connect &&
        http_forward_request(request, &to, false, inject_value, &injection, &forwarded) &&
        !http_parse_request(forwarded.data, forwarded.length, &(size_t){0}, &again) && again.length)
        REQUIRE(again.length == forwarded.length && again.body == request->body &&
                again.chunked == request->chunked);
    buf_clear(&forwarded);
    struct http_replies *replies = http_replies_create();
    http_replies_expect(replies, request);
    http_replies_follow(replies, (const char *)request->fields.data + request->fields.length,
                        input.length - (size_t)((const char *)request->fields.data + request->fields.length -
                                                (const char *)input.data));
    free(replies);
}

void fuzz(struct bytes input) {
    struct inspector inspector = {0};
    for (size_t at = 0, requests = 0; at < input.length && requests < 8;) {
        struct finding found = {0};
        inspect(&inspector, (const char *)input.data + at, input.length - at, &found);
        if (found.kind == FOUND_REQUEST) forward(&found.request, input);
        if (found.kind <= FOUND_UNDECIDED || found.kind == FOUND_MALFORMED ||
            found.length > input.length - at)
            break;
        requests += found.kind == FOUND_REQUEST || !found.length;
        at += found.length;
    }
    broker_discovery_parse(text_slice(input.data, input.length), NEW(struct secrets));
}
