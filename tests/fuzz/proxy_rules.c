/* The proxy's settings and new rules. What decodes can be judged by, and decodes again once it is stripped.
 */
#include "netns/proxy/access.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    static struct proxy proxy;
    const struct endpoint to = {"svc.test", .port = 443};
    struct network_spec again;
    struct error err;
    if (!settings_decode(input, &proxy.network, &err)) return;
    const enum verdict verdict = access_to_destination(&proxy, &to, (struct once){true, REACH_EXACT});
    REQUIRE(verdict != VERDICT_ALLOWED || !endpoint_find(&proxy.network.denied, &to));
    const struct network_spec sent = settings_without_secrets(&proxy.network);
    REQUIRE(settings_decode(settings_encode(&sent), &again, &err));
    EACH (binding, &again.bindings) REQUIRE(!*binding->secret);
}
