/* The two ways in which aa-proxy runs. Each returns the exit status. */
#pragma once

#include "netns/proxy/proxy.h"

/* For one run: descriptor 0 leads to the supervisor, and 1 to aasm-netns. */
int run_supervised(struct proxy *proxy);
int run_standalone(struct proxy *proxy, char **words);
/* Runs in the mode that the arguments ask for. `intercept` may be NULL. */
_Noreturn void run_proxy(int argc, char **argv, const struct intercept_ops *intercept);
