/* A run's certificate authority. Its key never leaves this process, and its name constraints cover only the
 * bound hosts. */
#pragma once

#include "base/error.h"
#include "policy/net/network_spec.h"

#include <openssl/ssl.h>

MUST_USE bool authority_create(const struct network_spec *network, const char **pem, struct error *err);
/* Gives a server a certificate for `to`, and its key. */
MUST_USE bool authority_certify(SSL *server, const struct endpoint *to);
