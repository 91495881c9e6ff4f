/* TLS, as the rest of the proxy sees it. Loading a TLS library would slow every start, so only aa-proxy-tls
 * has one, and only runs that broker a secret start that. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/network_spec.h"

#include <sys/types.h>

/* One end of a TLS connection. */
struct tls_conn;

enum handshake { HANDSHAKE_DONE, HANDSHAKE_WAITING, HANDSHAKE_FAILED, HANDSHAKE_UNTRUSTED };

struct tls_ops {
    /* Makes the run's authority, and gives its certificate as PEM. Before the proxy confines itself. */
    bool (*prepare)(const struct network_spec *network, const char **certificate, struct error *err);
    /* As `to`, for a client of which `already` has been read. These two return NULL if memory has run out. */
    struct tls_conn *(*serve)(int fd, const struct endpoint *to, struct bytes already);
    struct tls_conn *(*dial)(int fd, const struct endpoint *to);
    enum handshake (*handshake)(struct tls_conn *tls, const char **problem);
    /* As recv and send. A send that would block has to be repeated with the same bytes. */
    ssize_t (*receive)(struct tls_conn *tls, void *data, size_t length, bool peek);
    ssize_t (*send)(struct tls_conn *tls, const void *data, size_t length);
    /* Says that nothing more will come, if `source` was told so. False if that would block. */
    bool (*forward_close_notify)(struct tls_conn *tls, const struct tls_conn *source);
    void (*release)(struct tls_conn *tls);
};
