/* The verdicts on destinations and addresses. Nothing here connects to any address. */
#include "netns/protocol.h"
#include "policy/compose/cascade.h"
#include "tests/unit/support.h"

static struct network_spec network_from(const char *body) {
    return network_of(parse_valid(text_format("network: {%s}", body)));
}

static struct endpoint endpoint_of(const char *text) {
    struct endpoint endpoint;
    assert_true(endpoint_parse(text, strlen(text), 80, &endpoint));
    return endpoint;
}

/* The proxy's verdict on `to`, if it resolved to `address`. */
static enum verdict verdict_for(const struct network_spec *network, const char *to, const char *address,
                                bool own) {
    struct endpoint destination = endpoint_of(to), at = endpoint_of(address);
    enum verdict verdict = egress_rule_on_destination(network, &destination);
    return verdict == VERDICT_ALLOWED ? egress_rule_on_address(network, &destination, &at.address, own)
                                      : verdict;
}

static void addresses_are_classified(void **state) {
    static const char *const needing[] = {
        [REACH_PUBLIC] =
            "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 "
            "169.253.255.255 169.255.0.0 168.63.129.17 198.18.0.1 223.255.255.255 2606:4700::1 "
            "::ffff:1.1.1.1 64:ff9b::1.1.1.1 2002:101:101:: 192.88.98.255 192.88.100.0 192.31.196.1 "
            "2001:200:: 3ffe:ffff::1 3fff:1000:: 2620:4f:8000::1",
        [REACH_PRIVATE] =
            "10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254 172.16.0.0 "
            "172.31.255.255 192.168.0.1 192.0.2.1 198.51.100.1 203.0.113.1 240.0.0.1 ::1 fc00::1 fdff::1 "
            "fec0::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: "
            "2001::1 2001:db8::1 192.0.0.8 192.0.0.170 192.88.99.2 100::1 100:0:0:1::1 2001:2::1 2001:10::1 "
            "2001:1ff::1 3fff::1 3fff:fff::1 5f00::1",
        [REACH_EXACT] =
            "169.254.0.0 169.254.169.254 169.254.170.2 168.63.129.16 100.100.100.200 192.0.0.192 "
            "fd00:ec2::254 fd20:ce::254 fe80::1 febf::1 ::ffff:169.254.169.254 64:ff9b::169.254.169.254 "
            "2002:a9fe:a9fe::",
        [REACH_NEVER] = "0.0.0.0 0.1.2.3 224.0.0.1 239.255.255.255 255.255.255.255 :: ff02::1",
    };
    (void)state;
    for (enum reach reach = 0; reach < COUNT(needing); reach++) {
        strings texts = text_split(needing[reach], ' ');
        EACH (text, &texts) {
            struct endpoint at = endpoint_of(*text);
            if (address_needs(&at.address) != reach) fail_msg("%s should need %d", *text, reach);
        }
    }
}

static void the_guard_wants_each_kind_of_address_named_as_plainly_as_it_must(void **state) {
    static const struct {
        const char *network, *to, *address;
        enum verdict verdict;
    } cases[] = {
        {"allowlist: [a.test]", "a.test", "1.1.1.1", VERDICT_ALLOWED},
        {"allowlist: ['*']", "a.test", "10.0.0.1", VERDICT_GUARDED},
        {"allowlist: ['*', 0.0.0.0/0, '::/0']", "10.0.0.1", "10.0.0.1", VERDICT_GUARDED},
        {"allowlist: [a.test, 10.0.0.0/8]", "a.test", "10.0.0.1", VERDICT_ALLOWED},
        {"allowlist: [a.test, '10.0.0.0/8:5432']", "a.test", "10.0.0.1", VERDICT_GUARDED},
        {"allowlist: [10.0.0.0/8]", "a.test", "10.0.0.1", VERDICT_UNLISTED},
        {"allowlist: ['*'], hosts: {a.test: 10.0.0.1}", "a.test", "10.0.0.1", VERDICT_ALLOWED},
        {"allowlist: ['*'], hosts: {a.test: 10.0.0.1}", "b.test", "10.0.0.1", VERDICT_GUARDED},
        {"allowlist: ['*'], hosts: {a.test: 10.0.0.1}", "10.0.0.1", "10.0.0.1", VERDICT_GUARDED},
        {"allowlist: ['*', 169.254.0.0/16]", "169.254.169.254", "169.254.169.254", VERDICT_GUARDED},
        {"allowlist: ['*', 'fd00::/8']", "fd00:ec2::254", "fd00:ec2::254", VERDICT_GUARDED},
        {"allowlist: ['*'], hosts: {a.test: 169.254.169.254}", "a.test", "169.254.169.254", VERDICT_GUARDED},
        {"allowlist: [169.254.169.254]", "169.254.169.254", "169.254.169.254", VERDICT_ALLOWED},
        {"allowlist: ['*']", "metadata.google.internal", "1.1.1.1", VERDICT_GUARDED},
        {"allowlist: [metadata.google.internal]", "metadata.google.internal", "1.1.1.1", VERDICT_ALLOWED},
        {"allowlist: ['::/1']", "127.0.0.1", "127.0.0.1", VERDICT_UNLISTED},
        {"allowlist: ['*'], denylist: ['::/0']", "a.test", "1.1.1.1", VERDICT_ALLOWED},
        {"allowlist: ['*'], denylist: ['::/0']", "a.test", "2606:4700::1", VERDICT_DENYLIST},
        {"allowlist: [0.0.0.0]", "0.0.0.0", "0.0.0.0", VERDICT_GUARDED},
        {"allowlist: ['*'], denylist: [1.1.1.0/24]", "a.test", "1.1.1.1", VERDICT_DENYLIST},
        {"allowlist: ['*'], denylist: [1.1.1.0/24]", "a.test", "64:ff9b::1.1.1.1", VERDICT_DENYLIST},
        {"host_ports: [80]", "localhost", "::1", VERDICT_ALLOWED},
        {"host_ports: [80]", "127.0.0.2", "127.0.0.2", VERDICT_UNLISTED},
        {"host_ports: [81]", "localhost", "127.0.0.1", VERDICT_UNLISTED},
        {"host_ports: [80], allowlist: ['*']", "a.test", "127.0.0.1", VERDICT_GUARDED},
        {"host_ports: [80], denylist: [127.0.0.0/8]", "localhost", "127.0.0.1", VERDICT_DENYLIST},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct network_spec written = network_from(cases[i].network), network;
        struct error err;
        assert_true(settings_decode(settings_encode(&written), &network, &err));
        if (verdict_for(&network, cases[i].to, cases[i].address, false) != cases[i].verdict)
            fail_msg("%s at %s under %s", cases[i].to, cases[i].address, cases[i].network);
    }
    struct network_spec everything = network_from("allowlist: ['*']"),
                        named = network_from("allowlist: [1.1.1.1]");
    assert_int_equal(verdict_for(&everything, "1.1.1.1", "1.1.1.1", true), VERDICT_GUARDED);
    assert_int_equal(verdict_for(&named, "1.1.1.1", "1.1.1.1", true), VERDICT_ALLOWED);
}

static void a_name_resolves_if_some_port_is_open(void **state) {
    struct endpoint name = endpoint_of("a.test");
    struct network_spec some = network_from("allowlist: ['a.test:1', '*.test:2'], denylist: ['a.test:1']"),
                        none = network_from("allowlist: ['a.test:1'], denylist: ['*:1']"),
                        other = network_from("allowlist: ['*.a.test', 0.0.0.0/0]");
    (void)state;
    assert_int_equal(egress_rule_on_name(&some, &name), VERDICT_ALLOWED);
    assert_int_equal(egress_rule_on_name(&none, &name), VERDICT_DENYLIST);
    assert_int_equal(egress_rule_on_name(&other, &name), VERDICT_UNLISTED);
}

static const char *random_entries(size_t most) {
    static const char *const hosts[] = {
        "*",           "*.test",   "a.test",         "0.0.0.0/0",       "0.0.0.0/1",    "10.0.0.0/8",
        "10.1.0.0/16", "10.1.0.1", "169.254.0.0/16", "169.254.169.254", "metadata.goog"};
    strings entries = {0};
    for (size_t left = random_below(most + 1); left; left--)
        PUSH(&entries,
             text_format("'%s%s'", hosts[random_below(COUNT(hosts))], random_below(4) ? "" : ":80"));
    return strings_join(&entries, ", ");
}

static void a_cascade_reaches_no_address_that_one_of_its_tiers_would_not(void **state) {
    static const char *const addresses[] = {"1.1.1.1", "10.1.0.1", "10.2.0.1", "127.0.0.1",
                                            "169.254.169.254"};
    size_t allowed = 0;
    (void)state;
    random_seed(3);
    for (int round = 0; round < 3000; round++, arena_free(NULL)) {
        documents tiers = {0};
        for (size_t left = 2 + random_below(2); left; left--)
            PUSH(&tiers, parse_valid(text_format("network: {allowlist: [%s], denylist: [%s]}",
                                                 random_entries(5), random_entries(1))));
        struct network_spec together = network_of(cascade(&tiers));
        for (size_t i = 0; i < COUNT(addresses) * 3; i++) {
            const char *address = addresses[i / 3],
                       *to = (const char *[]){address, "a.test", "metadata.goog"}[i % 3];
            bool by_each = true, by_all = verdict_for(&together, to, address, false) == VERDICT_ALLOWED;
            EACH (tier, &tiers) {
                struct network_spec alone = network_of(*tier);
                by_each &= verdict_for(&alone, to, address, false) == VERDICT_ALLOWED;
            }
            assert_int_equal(by_all, by_each);
            allowed += by_all;
        }
    }
    assert_true(allowed > 500);
}

static void an_endpoint_is_one_name_or_one_address(void **state) {
    strings bad =
        text_split("* *.a.test 10.0.0.0/8 10.0.0.1/32 2130706433 0177.0.0.1 0x7f.1 127.1 a..test a.test:0 "
                   "a.test:65536 a@b.test [a.test [::1 fe80::1%lo a.test.. . : http://a.test",
                   ' ');
    struct endpoint endpoint;
    char text[ENDPOINT_TEXT_SIZE];
    (void)state;
    EACH (spelling, &bad)
        if (endpoint_parse(*spelling, strlen(*spelling), 80, &endpoint))
            fail_msg("%s was accepted", *spelling);
    assert_false(endpoint_parse("a.test\0.b", 9, 80, &endpoint));
    endpoint = endpoint_of("A.Test.:443");
    assert_string_equal(endpoint_text(&endpoint, text), "a.test:443");
    endpoint = endpoint_of("[::FFFF:1.2.3.4]");
    assert_string_equal(endpoint_text(&endpoint, text), "1.2.3.4:80");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_classified),
        cmocka_unit_test(the_guard_wants_each_kind_of_address_named_as_plainly_as_it_must),
        cmocka_unit_test(a_name_resolves_if_some_port_is_open),
        cmocka_unit_test(a_cascade_reaches_no_address_that_one_of_its_tiers_would_not),
        cmocka_unit_test(an_endpoint_is_one_name_or_one_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
