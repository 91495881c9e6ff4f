/* Both sides of an intercepted connection, taking turns. The first byte is 2 for HTTP/2. Each turn is a byte
 * for who sends, which is odd for the server, a byte of length, and the bytes. No bytes is end of file. */
#include "tests/fuzz/common/input.h"
#include "tests/support/memory_session.h"

static bool holds(const struct buffer *buffer, const char *text) {
    return buffer->length && memmem(buffer->data, buffer->length, text, strlen(text));
}

/* Up to an upgrade, the server has to find only requests that a rule allows. */
static void check_requests(const struct buffer *sent, bool has_switched) {
    struct inspector inspector = {.stage = STAGE_HEAD};
    for (size_t at = 0; at < sent->length;) {
        struct finding found = {0};
        inspect(&inspector, sent->data + at, sent->length - at, &found);
        if (found.kind == FOUND_REQUEST)
            REQUIRE(found.request.path.length > 1 &&
                    strchr("op%", ((const char *)found.request.path.data)[1]));
        if (found.kind == FOUND_REQUEST && found.request.upgrade && has_switched) break;
        if ((found.kind != FOUND_REQUEST && found.kind != FOUND_OTHER) || found.length > sent->length - at)
            break;
        at += found.length;
    }
}

void fuzz(struct bytes input) {
    const uint8_t *at = input.data, *end = at + input.length;
    if (at == end) return;
    const bool is_http2 = *at++ == 2;
    struct network_spec network = network_with_secret();
    struct buffer from_client = {0};
    network_add_rule(&network, 0, "* /ok/**");
    network_add_rule(&network, 0, "git /pushed agent/*");
    struct memory_session *memory =
        memory_session_open(network, is_http2 ? &http2_protocol : &http1_protocol);
    while (end - at >= 2 && end - at - 2 >= at[1]) {
        struct peer *from = at[0] & 1 ? &memory->session.server : &memory->session.client;
        if (from == &memory->session.client) buffer_add(&from_client, at + 2, at[1]);
        if (at[1])
            memory_session_receive(memory, from, (struct bytes){at + 2, at[1]});
        else
            memory_session_hang_up(memory, from);
        at += 2 + at[1];
    }
    memory_session_close(memory);
    if (is_http2) return;
    check_requests(&memory->at_server, holds(&memory->at_client, " 101"));
    /* A refusal repeats what the client sent, and a secret that crosses the end of a message is not one. */
    const char *reply = text_slice(buffer_text(&memory->at_client), memory->at_client.length);
    REQUIRE(!strstr(reply, TEST_SECRET) || holds(&from_client, TEST_SECRET) ||
            strcasestr(reply, "application/") || strcasestr(reply, "websocket"));
}
