/* aa-proxy, with TLS. */
#include "netns/proxy/modes.h"
#include "netns/proxy/tls/openssl.h"

int main(int argc, char **argv) { run_proxy(argc, argv, &openssl_tls_ops); }
