/* The messages of a run's control socket, and the changes to the network that a request can ask for. */
#include "policy/parse/values.h"
#include "runner/control/protocol.h"
#include "runner/live/grants.h"
#include "tests/fuzz/common/input.h"

enum { MAX_CHANGES = 20 };

static bool is_same(struct bytes a, struct bytes b) {
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* Each line is a change. What was revoked last is neither allowed nor left undenied. */
static void apply_lines(const char *text) {
    const struct policy launch = {.effective = NEW(struct document)};
    const strings lines = text_split(text, '\n');
    grants list = {0};
    struct error err;
    for (size_t i = 0; i < lines.count && i < MAX_CHANGES; i++) {
        const char *line = lines.items[i];
        struct rule rule = {0};
        enum list_id id = *line == 'p' ? LIST_PUBLISH : LIST_HOSTS;
        if (value_parse_entry(id, line + 1, &rule)) continue;
        list =
            grants_with(&list, (struct grant){*line == '-' ? LIST_HOSTS_DENY : id, rule.text, *line == 't'});
        const struct document *effective = grants_apply(&launch, &list, &err);
        REQUIRE(effective);
        if (*line != '-') continue;
        bool is_denied = false;
        EACH (denial, &effective->lists[LIST_HOSTS_DENY].rules)
            is_denied |= host_pattern_covers(denial->host, rule.host);
        EACH (entry, &effective->lists[LIST_HOSTS].rules)
            REQUIRE(is_denied || !host_pattern_meet(entry->host, rule.host, &(struct host_pattern){0}));
    }
}

void fuzz(struct bytes input) {
    struct control_request request;
    struct control_reply reply;
    struct error err;
    if (control_decode_reply(input, &reply, &err)) REQUIRE(is_same(control_encode_reply(&reply), input));
    if (control_decode_request(input, &request, &err))
        REQUIRE(is_same(control_encode_request(&request), input));
    apply_lines(text_slice(input.data, input.length));
}
