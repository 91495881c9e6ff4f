/* aa-proxy, with TLS. */
#include "netns/proxy/intercept/session.h"
#include "netns/proxy/modes.h"

int main(int argc, char **argv) { run_proxy(argc, argv, &session_ops); }
