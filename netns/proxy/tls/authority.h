/* A run's certificate authority. Its name constraints cover only the bound hosts. Its key leaves this process
 * only through authority_keep. */
#pragma once

#include "base/error.h"
#include "policy/net/network_spec.h"

#include <openssl/ssl.h>

/* Before authority_create: takes the key from the PEM in `*key`, or if that is NULL, makes one and puts it
 * there. A client that trusts one certificate of a key accepts what is issued under any later one. */
MUST_USE bool authority_keep(const char **key);
MUST_USE bool authority_create(const struct network_spec *network, const char **pem, struct error *err);
/* Gives a server a certificate for `to`, and its key. */
MUST_USE bool authority_certify(SSL *server, const struct endpoint *to);
