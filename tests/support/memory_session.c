#include "tests/support/memory_session.h"

#include "netns/proxy/broker/mask.h"

static struct proxy proxy;
static struct memory_session *current;

struct network_spec network_with_secret(void) {
    struct network_spec network = {0};
    PUSH(&network.bindings,
         (struct binding){"TOKEN", TEST_PLACEHOLDER, TEST_SECRET, "", .host = {.name = "svc.test"}});
    mask_add_secret(TEST_SECRET);
    return network;
}

void network_add_rule(struct network_spec *network, uint32_t tier, const char *text) {
    const strings words = text_split(text, ' ');
    struct request_rule rule = {text_equal(words.items[0], "git") ? RULE_GIT : RULE_HTTP,
                                tier,
                                true,
                                {.name = "svc.test"},
                                words.items[1],
                                .origin = text_format("tier %u", tier)};
    if (rule.kind == RULE_HTTP && !text_equal(words.items[0], "*"))
        rule.methods = text_split(words.items[0], ',');
    for (size_t i = 2; i < words.count; i++) PUSH(&rule.branches, words.items[i]);
    PUSH(&network->rules, rule);
}

static void record(const struct egress_event *event) {
    if (event->verdict != VERDICT_ALLOWED) current->last_problem = *event;
}

static void ignore_timer(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what, (void)argument;
}

struct memory_session *memory_session_open(struct network_spec network, const struct protocol *protocol) {
    struct memory_session *memory = current = NEW(struct memory_session);
    struct connection *connection = &memory->connection;
    if (!proxy.loop) proxy.loop = event_base_new();
    proxy.network = network;
    proxy.record = record;
    *connection = (struct connection){.proxy = &proxy, .to = {"svc.test", .port = 443}};
    evtimer_assign(&connection->timer, proxy.loop, ignore_timer, NULL);
    memory->session =
        (struct session){connection, {&proxy, &connection->to, true, false}, .protocol = protocol};
    if (!protocol->begin(&memory->session)) abort();
    return memory;
}

static bool deliver(struct peer *to, struct buffer *received) {
    size_t length = to->output.length;
    buffer_add(received, to->output.data, length);
    buf_clear(&to->output);
    return length;
}

static void run(struct memory_session *memory) {
    struct session *session = &memory->session;
    for (bool advanced = true; advanced && !session->has_failed && !session->is_closing;) {
        advanced = session->protocol->step(session);
        advanced |= deliver(&session->client, &memory->at_client);
        advanced |= deliver(&session->server, &memory->at_server);
    }
}

void memory_session_receive(struct memory_session *memory, struct peer *from, struct bytes bytes) {
    if (!from->has_ended && !buf_add(&from->input, bytes.data, bytes.length)) abort();
    run(memory);
}

void memory_session_hang_up(struct memory_session *memory, struct peer *from) {
    from->has_ended = true;
    run(memory);
}

void memory_session_close(struct memory_session *memory) {
    struct session *session = &memory->session;
    session->protocol->release(session);
    event_del(&memory->connection.timer);
    buf_clear(&session->client.input);
    buf_clear(&session->server.input);
}
