/* The proxy's interface to TLS. Loading a TLS library would slow every start, so only aa-proxy-tls links one,
 * and it is started only for runs that broker a secret. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/network_spec.h"

#include <sys/types.h>

/* One end of a TLS connection. */
struct tls_conn;

enum handshake { HANDSHAKE_DONE, HANDSHAKE_WAITING, HANDSHAKE_FAILED, HANDSHAKE_UNTRUSTED };

struct tls_ops {
    /* Creates the run's CA, and returns its certificate as PEM. Called before the proxy confines itself. */
    bool (*prepare)(const struct network_spec *network, const char **certificate, struct error *err);
    /* `serve` acts as the server `to`, for a client whose first bytes are in `already`. `dial` acts as a
     * client of `to`. Both return NULL if memory has run out. */
    struct tls_conn *(*serve)(int fd, const struct endpoint *to, struct bytes already);
    struct tls_conn *(*dial)(int fd, const struct endpoint *to);
    enum handshake (*handshake)(struct tls_conn *tls, const char **problem);
    /* As recv and send. A send that would block has to be repeated with the same bytes. */
    ssize_t (*receive)(struct tls_conn *tls, void *data, size_t length, bool peek);
    ssize_t (*send)(struct tls_conn *tls, const void *data, size_t length);
    /* Sends close_notify if `source` received one. False if that would block. */
    bool (*forward_close_notify)(struct tls_conn *tls, const struct tls_conn *source);
    void (*release)(struct tls_conn *tls);
};
