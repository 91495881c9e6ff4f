/* A policy file, as far as its cascade. */
#include "policy/compose/compose.h"
#include "policy/net/network_spec.h"
#include "policy/parse/schema.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    const struct host_env host_env = {
        .home = "/nonexistent", .cwd = "/", .workdir.path = "/nonexistent", .environment = (char *[]){NULL}};
    struct diagnostics found = {0};
    documents tiers = {0};
    for (int i = 0; i < 2 && !found.error_count; i++)
        PUSH(&tiers, schema_parse(input.data, input.length, (struct origin){.source = "fuzz.yaml"}, &found));
    const struct document *effective =
        found.error_count ? NULL : policy_cascade_pathless(&tiers, &host_env, &found);
    REQUIRE(effective || found.errors.count);
    if (effective) network_of(effective);
}
