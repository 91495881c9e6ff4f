/* A `struct tls_conn` is an SSL. */
#include "netns/proxy/tls/openssl.h"

#include "netns/proxy/tls/authority.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define HTTP2 "\x02h2"
#define HTTP1 "\x08http/1.1"

static struct {
    SSL_CTX *servers, *clients;
    strings roots; /* those that have yet to be parsed */
} shared;

static SSL *ssl_of(const struct tls_conn *tls) { return (SSL *)tls; }

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned size, void *unused) {
    const char *known = SSL_get_app_data(ssl);
    (void)unused;
    return SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)known,
                                 (unsigned)strlen(known), offered, size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *create_context(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_num_tickets(context, 0))
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

bool tls_prepare(const struct network_spec *network, const char **certificate, struct error *err) {
    shared.roots = network->roots;
    shared.servers = create_context(TLS_server_method());
    shared.clients = create_context(TLS_client_method());
    if (!shared.servers || !shared.clients)
        return error_set(err, 0, "start OpenSSL: %s", ERR_error_string(ERR_get_error(), NULL));
    SSL_CTX_set_alpn_select_cb(shared.servers, choose_protocol, NULL);
    SSL_CTX_set_verify(shared.clients, SSL_VERIFY_PEER, NULL);
    return authority_create(network, certificate, err);
}

/* A system's root certificates take tens of milliseconds to parse, so that waits until a host is intercepted.
 */
static void parse_roots(void) {
    EACH (block, &shared.roots) {
        BIO *text = BIO_new_mem_buf(*block, -1);
        X509 *root = text ? PEM_read_bio_X509(text, NULL, NULL, (void *)"") : NULL;
        if (root) X509_STORE_add_cert(SSL_CTX_get_cert_store(shared.clients), root);
        X509_free(root);
        BIO_free(text);
    }
    shared.roots.count = 0;
}

static struct tls_conn *unless_failed(SSL *ssl, bool ready) {
    if (!ready) SSL_free(ssl);
    return ready ? (struct tls_conn *)ssl : NULL;
}

/* Makes `ssl` read `already` before it reads the socket. */
static bool prepend_input(SSL *ssl, struct bytes already) {
    BIO *buffer = BIO_new(BIO_f_buffer()), *socket = SSL_get_rbio(ssl);
    if (!buffer || BIO_set_buffer_read_data(buffer, (void *)already.data, (long)already.length) <= 0 ||
        !BIO_up_ref(socket)) {
        BIO_free(buffer);
        return false;
    }
    SSL_set0_rbio(ssl, BIO_push(buffer, socket));
    return true;
}

struct tls_conn *tls_serve(int fd, const struct endpoint *to, struct bytes already) {
    SSL *ssl = SSL_new(shared.servers);
    if (ssl) SSL_set_accept_state(ssl);
    return unless_failed(ssl, ssl && SSL_set_fd(ssl, fd) && prepend_input(ssl, already) &&
                                  authority_certify(ssl, to));
}

static bool set_expected_peer(SSL *ssl, const struct endpoint *to) {
    char address[INET6_ADDRSTRLEN];
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return *to->name
               ? SSL_set_tlsext_host_name(ssl, to->name) && SSL_set1_host(ssl, to->name)
               : X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), address_text(&to->address, address));
}

struct tls_conn *tls_dial(int fd, const struct endpoint *to, bool http2, bool http1) {
    const char *offered = !http2 ? HTTP1 : http1 ? HTTP2 HTTP1 : HTTP2;
    parse_roots();
    SSL *ssl = SSL_new(shared.clients);
    if (ssl) SSL_set_connect_state(ssl);
    return unless_failed(
        ssl, ssl && SSL_set_fd(ssl, fd) && set_expected_peer(ssl, to) &&
                 SSL_set_alpn_protos(ssl, (const unsigned char *)offered, (unsigned)strlen(offered)) == 0);
}

void tls_choose_protocol(struct tls_conn *tls, bool http2) {
    SSL_set_app_data(ssl_of(tls), (http2 ? HTTP2 : HTTP1 "\x08http/1.0"));
}

bool tls_speaks_http2(const struct tls_conn *tls) {
    const unsigned char *name = NULL;
    unsigned length = 0;
    SSL_get0_alpn_selected(ssl_of(tls), &name, &length);
    return length == strlen("h2") && memcmp(name, "h2", length) == 0;
}

static bool would_block(const SSL *ssl, int result) {
    int error = SSL_get_error(ssl, result);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

enum handshake tls_handshake(struct tls_conn *tls, const char **problem) {
    SSL *ssl = ssl_of(tls);
    ERR_clear_error();
    int result = SSL_do_handshake(ssl);
    if (result == 1) return HANDSHAKE_DONE;
    if (would_block(ssl, result)) return HANDSHAKE_WAITING;
    long verdict = SSL_get_verify_result(ssl);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    *problem = verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
               : reason             ? reason
                                    : "it closed the connection";
    return verdict != X509_V_OK ? HANDSHAKE_UNTRUSTED : HANDSHAKE_FAILED;
}

ssize_t tls_receive(struct tls_conn *tls, void *data, size_t length) {
    SSL *ssl = ssl_of(tls);
    size_t got = 0;
    ERR_clear_error();
    if (SSL_read_ex(ssl, data, length, &got)) return (ssize_t)got;
    if (SSL_get_error(ssl, 0) == SSL_ERROR_ZERO_RETURN) return 0;
    errno = would_block(ssl, 0) ? EAGAIN : ECONNRESET;
    return -1;
}

ssize_t tls_send(struct tls_conn *tls, const void *data, size_t length) {
    size_t sent = 0;
    ERR_clear_error();
    if (SSL_write_ex(ssl_of(tls), data, length, &sent)) return (ssize_t)sent;
    errno = would_block(ssl_of(tls), 0) ? EAGAIN : EPIPE;
    return -1;
}

bool tls_was_cut(const struct tls_conn *tls) { return BIO_eof(SSL_get_rbio(ssl_of(tls))); }

bool tls_close_notify(struct tls_conn *tls) {
    ERR_clear_error();
    int result = SSL_shutdown(ssl_of(tls));
    return result >= 0 || SSL_get_error(ssl_of(tls), result) != SSL_ERROR_WANT_WRITE;
}

void tls_release(struct tls_conn *tls) { SSL_free(ssl_of(tls)); }
