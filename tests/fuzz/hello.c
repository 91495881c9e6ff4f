/* A TLS ClientHello. */
#include "netns/proxy/tls/client_hello.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    struct hello hello = {0};
    if (hello_parse(input.data, input.length, &hello)) return;
    REQUIRE(hello.length <= input.length && memchr(hello.name.name, '\0', sizeof hello.name.name));
}
