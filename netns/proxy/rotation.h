/* Follows the files of a standalone proxy's secrets. The proxy can open no file once it is confined, so a
 * child that takes no input reads them each second, and sends what has changed. */
#pragma once

#include "netns/proxy/proxy.h"
#include "policy/host/secrets.h"

/* Before the CA's key exists. `kept_state` is a directory from kept_state_open, or NULL. */
MUST_USE bool rotation_start(const struct secrets *secrets, const char *kept_state, struct error *err);
/* Once the proxy has its loop. If the child dies, the loop ends. */
MUST_USE bool rotation_attach(struct proxy *proxy, struct error *err);
