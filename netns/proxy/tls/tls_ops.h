/* TLS, as the rest of the proxy sees it. Loading a TLS library would slow every start, so only aa-proxy-tls
 * has one, and only runs that broker a secret start that. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/network_spec.h"

#include <sys/types.h>

/* One end of a TLS connection. */
struct cipher;

enum handshake { HANDSHAKE_DONE, HANDSHAKE_WAITING, HANDSHAKE_FAILED, HANDSHAKE_UNTRUSTED };

struct ciphers {
    /* Makes the run's authority, and gives its certificate as PEM. Before the proxy confines itself. */
    bool (*prepare)(const struct network_spec *network, const char **certificate, struct error *err);
    /* As `to`, for a client of which `already` has been read. These two return NULL if memory has run out. */
    struct cipher *(*serve)(int fd, const struct endpoint *to, struct bytes already);
    struct cipher *(*dial)(int fd, const struct endpoint *to);
    enum handshake (*shake)(struct cipher *cipher, const char **problem);
    /* As recv and send. A send that would block has to be repeated with the same bytes. */
    ssize_t (*receive)(struct cipher *cipher, void *data, size_t length, bool peek);
    ssize_t (*send)(struct cipher *cipher, const void *data, size_t length);
    /* Says that nothing more will come, if `source` was told so. False if that would block. */
    bool (*pass_end)(struct cipher *cipher, const struct cipher *source);
    void (*release)(struct cipher *cipher);
};
