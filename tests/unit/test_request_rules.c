/* What decide_request says to requests on a host that has rules, or is bound. */
#include "netns/proxy/broker/issued.h"
#include "netns/proxy/git/lfs.h"
#include "netns/proxy/git/push.h"
#include "tests/support/memory_session.h"
#include "tests/unit/support.h"

#define ZERO "0000000000000000000000000000000000000000"
#define ONE "1111111111111111111111111111111111111111"

static const struct endpoint host = {"svc.test", .port = 443};

/* `request` is a method and a target, and then any fields. */
static struct decision decided(const struct network_spec *network, const char *request, struct bytes body) {
    const char *fields = strchrnul(request, '\r'),
               *head = text_format("%.*s HTTP/1.1\r\nHost: svc.test%s\r\n\r\n", (int)(fields - request),
                                   request, fields);
    struct http_request parsed;
    if (http_parse_request(head, strlen(head), &(size_t){0}, &parsed))
        return (struct decision){.verdict = VERDICT_MALFORMED};
    return decide_request(network, &host, &parsed, &(struct request_body){body, true});
}

static struct bytes bytes_of(const char *text) { return (struct bytes){text, strlen(text)}; }

/* Tiers are separated by `|`, and their rules by `+`. */
static struct network_spec ruled(const char *text) {
    struct network_spec network = {0};
    const strings tiers = text_split(text, '|');
    for (uint32_t tier = 0; tier < tiers.count; tier++) {
        const strings texts = text_split(tiers.items[tier], '+');
        EACH (rule, &texts) network_add_rule(&network, tier, *rule);
    }
    return network;
}

struct row {
    const char *rules, *request;
    bool allowed;
};

static void check(const struct row *rows, size_t count) {
    for (const struct row *row = rows; row < rows + count; row++) {
        const struct network_spec network = ruled(row->rules);
        const struct decision decision = decided(&network, row->request, bytes_of(""));
        if ((decision.verdict == VERDICT_ALLOWED) != row->allowed)
            fail_msg("%s under %s: %s", row->request, row->rules,
                     *decision.detail ? decision.detail : "allowed");
    }
}

static void a_rule_allows_its_methods_and_paths(void **state) {
    static const struct row rows[] = {
        {"GET /a", "GET /a?any=thing", true},
        {"GET /a", "HEAD /a/", true},
        {"GET /a", "GET /%61", true},
        {"GET /a", "GET http://svc.test:443/a", true},
        {"GET /a", "get /a", false},
        {"GET /a", "POST /a", false},
        {"GET /a", "GET /A", false},
        {"GET /a", "GET /ab", false},
        {"GET /a", "GET /a/b", false},
        {"GET /", "GET /a", false},
        {"GET,PUT /a/*", "PUT /a/b", true},
        {"GET /a/*", "GET /a/b/c", false},
        {"GET /a/*.tgz", "GET /a/b-1.0.tgz", true},
        {"GET /a/**", "GET /a", true},
        {"GET /a/**/z", "GET /a/b/c/z", true},
        {"GET /a/**/z", "GET /a/z/y", false},
        {"GET /**", "GET /caf%C3%A9/100%25", true},
        {"GET /**", "GET /a..b/.well-known/...x", true},
        {"* /a", "PURGE /a", true},
        {"GET /*", "GET /@scope%2fname", true},
        {"GET /@scope/*", "GET /@scope%2Fname", true},
        {"GET /@scope/*", "GET /@other%2fname", false},
        {"GET /projects/group%2Fmine/**", "GET /projects/group%2fmine/issues", true},
        {"GET /projects/group%2Fmine/**", "GET /projects/group%2ftheirs/issues", false},

        {"GET /a+PUT /b", "PUT /b", true},
        {"GET /a+PUT /b", "PUT /a", false},
        {"GET /a/**|* /*/b", "GET /a/b", true},
        {"GET /a/**|* /*/b", "GET /a/c", false},
        {"GET /a/**|* /*/b", "PUT /a/b", false},
    };
    (void)state;
    check(rows, COUNT(rows));
}

static void no_other_spelling_gets_round_a_rule(void **state) {
    static const char *const requests[] = {
        "GET /ok/../no",
        "GET /ok/%2e%2E/no",
        "GET /ok/.%2e/no",
        "GET /ok/..%2fno",
        "GET /ok/%252e%252e/no",
        "GET /ok/%25252525252e/no",
        "GET /ok/..;/no",
        "GET /ok/..%20/no",
        "GET /ok/..\\no",
        "GET /ok/..%5cno",
        "GET /ok/%c0%ae%c0%ae/no",
        "GET /ok/%u002e%u002e/no",
        "GET /ok/.%00./no",
        "GET /ok/.%09./no",
        "GET /ok/@a%2f../../no",
        "GET /no/../ok/a",
        "GET /ok%2fa",
        "GET //ok/a",
        "GET /ok/a#/../../no",
        "GET /ok/a?_method=DELETE",
        "GET /ok/a?x=1;%5Fmethod=DELETE",
        "GET /ok/a\r\nX-HTTP-Method-Override: DELETE",
        "GET /ok/a\r\nx_http_method: DELETE",
        "GET /ok/a\r\nX-Original-URL: /no",
        "GET /ok/a\r\nConnection: upgrade\r\nUpgrade: websocket",
        "GET http://svc.test:443/no",
        "GET http://svc.test:1/ok/a",
        "OPTIONS *",
        "CONNECT svc.test:443",
    };
    static const struct row wildcards[] = {
        {"GET /*/z", "GET /a%2fb/z", false},
        {"GET /*/z", "GET /a%3f/z", false},
        {"GET /*/z", "GET /a%23/z", false},
        {"GET /*/z", "GET /;/z", false},
        {"GET /*.txt", "GET /admin;.txt", false},
        {"GET /ok/**", "GET /ok/a", true},
        {"* /ok/**", "GET /ok/a\r\nConnection: upgrade\r\nUpgrade: websocket", true},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(requests); i++)
        check(&(struct row){"GET,OPTIONS /ok/**", requests[i], false}, 1);
    check(wildcards, COUNT(wildcards));
}

static void a_git_rule_allows_one_repository(void **state) {
    static const struct row rows[] = {
        {"git /me/r", "GET /me/r.git/info/refs?service=git-upload-pack", true},
        {"git /me/r.git", "POST /me/r/git-upload-pack", true},
        {"git /me/*", "GET /me/r.git/objects/pack/pack-1.idx", true},
        {"git /me/r", "GET /me/r.git/info/lfs/objects/1", true},
        {"git /me/r", "GET /me/r2.git/info/refs?service=git-upload-pack", false},
        {"git /me/*", "POST /me/r/sub.git/git-upload-pack", false},
        {"git /me/r", "GET /me/r/issues", false},
        {"git /me/r", "GET /me/r.git/info/refs?service=git-receive-pack", false},
        {"git /me/r", "GET /me/r.git/info/refs?service=git-upload-pack&service=git-receive-pack", false},
        {"git /me/r", "POST /me/r.git/git-receive-pack", false},
        {"git /me/r", "PUT /me/r.git/info/lfs/objects/1", false},
        {"git /me/r", "POST /me/r.git/../../you/r.git/git-upload-pack", false},
        {"git /me/r main", "GET /me/r.git/info/refs?service=git-receive-pack", true},
        {"git /me/r main", "PUT /me/r.git/info/lfs/objects/1", true},
        {"git /me/r main", "PUT /me/r.git/refs/heads/other", false},
        {"git /me/r main", "POST /me/r.git/info/lfs/locks/git-receive-pack", false},
        {"git /me/r main|git /me/*", "GET /me/r.git/info/refs?service=git-receive-pack", false},
    };
    (void)state;
    check(rows, COUNT(rows));
}

static const char *packet(const char *line) { return text_format("%04zx%s", strlen(line) + 4, line); }

static const char *verdict_on_push(const char *tiers, const char *body) {
    const struct network_spec network = ruled(tiers);
    const struct decision decision = decided(&network, "POST /r.git/git-receive-pack", bytes_of(body));
    return text_format("%s: %s [%s]", verdict_tokens[decision.verdict], decision.detail, decision.grant);
}

static void a_push_is_judged_by_each_of_its_commands(void **state) {
    static const char *const rows[][3] = {
        {ZERO " " ONE " refs/heads/agent/a\n", ONE " " ONE " refs/heads/agent/b", "allowed"},
        {"shallow " ONE, ZERO " " ONE " refs/tags/v1", "allowed"},
        {ZERO " " ONE " refs/heads/agent/a", ONE " " ONE " refs/heads/main", "[svc.test:443/r#main]"},
        {ZERO " " ONE " refs/heads/agent/a", ZERO " " ONE " refs/heads/agent/a/b", "refs/heads/agent/a/b"},
        {ZERO " " ONE " refs/heads/agent/a", ZERO " " ONE " refs/tags/agent/a", "#refs/tags/agent/a]"},
        {ZERO " " ONE " refs/heads/agent/a", ONE " " ZERO " refs/heads/agent/b",
         "deletes refs/heads/agent/b"},
        {"shallow " ONE, ZERO " " ONE " refs/heads/agent/..", "malformed"},
        {"shallow " ONE, ZERO " " ONE " refs/heads//agent/a", "malformed"},
        {"shallow " ONE, ZERO " " ONE " refs/heads/agent/a refs/heads/main", "malformed"},
        {"shallow " ONE, ZERO " " ONE " refs/heads/agent/a\nrefs/heads/main", "malformed"},
        {"shallow " ONE, ZERO " " ONE "1 refs/heads/agent/a", "malformed"},
        {"push-cert", ZERO " " ONE " refs/heads/agent/a", "--no-signed"},
    };
    static const char rule[] = "git /r agent/* refs/tags/v*";
    (void)state;
    for (size_t i = 0; i < COUNT(rows); i++)
        assert_contains(
            verdict_on_push(rule, text_format("%s%s0000PACK", packet(rows[i][0]), packet(rows[i][1]))),
            rows[i][2]);
    const char *command = packet(ZERO " " ONE " refs/heads/agent/a");
    assert_contains(verdict_on_push(rule, "0000"), "allowed");
    assert_contains(verdict_on_push(rule, command), "ends among its commands");
    assert_contains(verdict_on_push(rule, text_format("0001%s0000", command)), "malformed");
    assert_contains(verdict_on_push("git /r **|git /r main", text_format("%s0000", command)), "tier 1");
    struct buffer many = {0};
    while (many.length <= MAX_PUSH_COMMAND_BYTES) buffer_printf(&many, "%s", command);
    assert_contains(verdict_on_push(rule, text_format("%s0000", many.data)), "more than 1 MiB");
}

static void an_lfs_batch_uploads_only_where_a_push_may(void **state) {
    static const char *const uploads[] = {
        "{\"operation\": \"upload\"}",
        "{\"operation\": \"download\", \"operation\": \"upload\"}",
        "{\"operation\": \"download\", \"OPERATION\": \"upload\"}",
        "{\"operation\": \"download\", \"\\u006fperation\": \"upload\"}",
        "{\"operation\": \"download\"}{\"operation\": \"upload\"}",
        "[]",
        "",
    };
    static const char batch[] = "POST /r.git/info/lfs/objects/batch";
    const struct network_spec fetching = ruled("git /r"), pushing = ruled("git /r main");
    (void)state;
    assert_int_equal(decided(&fetching, batch, bytes_of("{\"operation\": \"download\"}")).verdict,
                     VERDICT_ALLOWED);
    assert_int_equal(decided(&pushing, batch, bytes_of(uploads[0])).verdict, VERDICT_ALLOWED);
    for (size_t i = 0; i < COUNT(uploads); i++)
        assert_int_equal(decided(&fetching, batch, bytes_of(uploads[i])).verdict, VERDICT_PUSH_RULE);
    const char *large = text_format("{\"operation\": \"download\"%*s}", MAX_LFS_BATCH_BYTES, "");
    assert_int_equal(decided(&fetching, batch, bytes_of(large)).verdict, VERDICT_PUSH_RULE);
}

static void a_bound_host_takes_no_other_credential(void **state) {
    static const char *const ours[] = {
        "GET /?q=token&page=2",
        "GET /?key=" TEST_PLACEHOLDER,
        "GET /?token=issued",
        "GET /\r\nAuthorization: token " TEST_PLACEHOLDER "\r\nX-Api-Key: " TEST_PLACEHOLDER,
        "GET /\r\nAuthorization: Basic bWU6YWFzbS10b2tlbg==", /* me:aasm-token */
        "GET /\r\nAuthorization: Bearer\r\nX-Api-Key:",
        "GET /\r\nCookie: session=\"1\"; __cf_bm=1; empty=",
    };
    static const char *const foreign[] = {
        "GET /?access_token=theirs",
        "GET /?key=issued",
        "GET /\r\nAuthorization: Bearer issued",
        "GET /?a=1;API%5Fkey[]=theirs",
        "GET /\r\nAuthorization: Bearer theirs",
        ("GET /\r\nAuthorization: Bearer " TEST_PLACEHOLDER "\r\nAuthorization: Bearer theirs"),
        ("GET /\r\nAuthorization: Bearer " TEST_PLACEHOLDER "\r\nx_api_key: theirs"),
        ("GET /\r\nAuthorization: Bearer theirs, Bearer " TEST_PLACEHOLDER),
        "GET /\r\nAuthorization: Basic bWU6dGhlaXJz", /* me:theirs */
        "GET /\r\nCookie: session=1; other=2",
        "GET /\r\nCookie: session=2",
        "GET /\r\nSec-WebSocket-Protocol: realtime, openai-insecure-api-key.theirs",
    };
    struct network_spec network = network_with_secret();
    (void)state;
    const struct issuer issuer = {
        &host, .request_head = bytes_of("GET /go?to=%2F%3Faccess_token%3D%2574heirs HTTP/1.1\r\n")};
    issued_learn_from_fields(&issuer, bytes_of("Location: /?access_token=%74heirs\r\n"), true);
    issued_learn_from_body(&issuer, bytes_of("application/json"), bytes_of("{\"token\": \"theirs\"}"));
    issued_learn_from_fields(
        &issuer, bytes_of("Set-Cookie: session=1; Path=/\r\nLocation: /next?token=issued\r\n"), true);
    issued_learn_from_fields(&issuer, bytes_of("Set-Cookie: __cf_bm=1\r\nSet-Cookie: session=2\r\n"), false);
    issued_learn_from_fields(
        &(struct issuer){&(struct endpoint){"other.test", .port = 443}, .request_head = bytes_of("")},
        bytes_of("Set-Cookie: other=2\r\n"), true);
    for (size_t i = 0; i < COUNT(ours); i++)
        if (decided(&network, ours[i], bytes_of("")).verdict != VERDICT_ALLOWED)
            fail_msg("refused: %s", ours[i]);
    for (size_t i = 0; i < COUNT(foreign); i++) {
        const struct decision decision = decided(&network, foreign[i], bytes_of(""));
        if (decision.verdict != VERDICT_FOREIGN || strstr(decision.detail, "theirs"))
            fail_msg("%s", foreign[i]);
    }
    assert_int_equal(decide_trailers(&network, &host, bytes_of("X-Api-Key: theirs\r\n")).verdict,
                     VERDICT_FOREIGN);
    network.bindings.items[0].admits_others = true;
    for (size_t i = 0; i < COUNT(foreign); i++)
        assert_int_equal(decided(&network, foreign[i], bytes_of("")).verdict, VERDICT_ALLOWED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_allows_its_methods_and_paths),
        cmocka_unit_test(no_other_spelling_gets_round_a_rule),
        cmocka_unit_test(a_git_rule_allows_one_repository),
        cmocka_unit_test(a_push_is_judged_by_each_of_its_commands),
        cmocka_unit_test(an_lfs_batch_uploads_only_where_a_push_may),
        cmocka_unit_test(a_bound_host_takes_no_other_credential),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
