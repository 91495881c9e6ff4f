/* The proxy's TLS, by OpenSSL. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/network_spec.h"

#include <sys/types.h>

/* One end of a TLS connection. */
struct tls_conn;

enum handshake { HANDSHAKE_DONE, HANDSHAKE_WAITING, HANDSHAKE_FAILED, HANDSHAKE_UNTRUSTED };

/* Creates the run's CA, and returns its certificate as PEM. */
MUST_USE bool tls_prepare(const struct network_spec *network, const char **certificate, struct error *err);
/* The first acts as the server `to`, for a client whose first bytes are in `already`. The second acts as a
 * client of `to`, and offers these versions of HTTP. Both return NULL if memory has run out. */
struct tls_conn *tls_serve(int fd, const struct endpoint *to, struct bytes already);
struct tls_conn *tls_dial(int fd, const struct endpoint *to, bool http2, bool http1);
/* For a server, before its handshake. */
void tls_choose_protocol(struct tls_conn *tls, bool http2);
enum handshake tls_handshake(struct tls_conn *tls, const char **problem);
bool tls_speaks_http2(const struct tls_conn *tls);
/* As recv and send. A send that would block has to be repeated with the same bytes first. */
ssize_t tls_receive(struct tls_conn *tls, void *data, size_t length);
ssize_t tls_send(struct tls_conn *tls, const void *data, size_t length);
/* After the end of its input: whether that came with no close_notify. */
bool tls_was_cut(const struct tls_conn *tls);
/* False if it would block. */
bool tls_close_notify(struct tls_conn *tls);
/* Accepts NULL. */
void tls_release(struct tls_conn *tls);
