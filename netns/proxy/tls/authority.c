#include "netns/proxy/tls/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

/* Some clients reject a certificate that lasts longer. */
enum { VALID_DAYS = 397, SERIAL_BITS = 127, NAME_BYTES = 16, CACHED_CERTIFICATES = 32 };

static struct {
    EVP_PKEY *key, *server_key;
    X509 *certificate;
    struct issued {
        char host[ENDPOINT_TEXT_SIZE];
        X509 *certificate;
    } cache[CACHED_CERTIFICATES];
} authority;

struct extension {
    int id;
    const char *value;
};

static bool add_name(X509_NAME *into, const char *field, const char *text) {
    return X509_NAME_add_entry_by_txt(into, field, MBSTRING_ASC, (const unsigned char *)text, -1, -1, 0);
}

static bool add_extensions(X509 *made, X509 *issuer, const struct extension *extensions) {
    X509V3_CTX context = {0};
    bool added = true;
    X509V3_set_ctx(&context, issuer, made, NULL, NULL, 0);
    for (; added && extensions->value; extensions++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions->id, extensions->value);
        added = extension && X509_add_ext(made, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return added;
}

static bool digest_key(X509 *certificate, BIGNUM *out) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    return X509_pubkey_digest(certificate, EVP_sha256(), digest, NULL) && BN_bin2bn(digest, NAME_BYTES, out);
}

/* A host's certificate is named by its serial number. A CA is named by its key, so that each run's has a
 * different name, and one that is kept has the same. */
static bool set_subject(X509 *made, const char *role, BIGNUM *number) {
    if (!BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY)) return false;
    if (!BN_to_ASN1_INTEGER(number, X509_get_serialNumber(made))) return false;
    if (!authority.certificate && !digest_key(made, number)) return false;
    X509_NAME *subject = X509_get_subject_name(made);
    char *digits = BN_bn2hex(number);
    bool named = digits && add_name(subject, "O", role) && add_name(subject, "OU", digits);
    OPENSSL_free(digits);
    return named;
}

/* Until the CA has a certificate, the one being made is that, and is its own issuer. */
static bool complete_and_sign(X509 *made, const struct extension *extensions) {
    X509 *issuer = authority.certificate ? authority.certificate : made;
    if (!X509_set_version(made, X509_VERSION_3)) return false;
    if (!X509_set_issuer_name(made, X509_get_subject_name(issuer))) return false;
    if (!X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, NULL)) return false;
    if (!X509_time_adj_ex(X509_getm_notAfter(made), VALID_DAYS - 1, 0, NULL)) return false;
    if (!add_extensions(made, issuer, extensions)) return false;
    return X509_sign(made, authority.key, EVP_sha256());
}

static X509 *issue(const char *role, EVP_PKEY *key, const struct extension *extensions) {
    X509 *made = X509_new();
    BIGNUM *serial = BN_new();
    bool named = made && serial && X509_set_pubkey(made, key) && set_subject(made, role, serial);
    BN_free(serial);
    if (named && complete_and_sign(made, extensions)) return made;
    X509_free(made);
    return NULL;
}

static const char *mask_of(const struct host_pattern *range) {
    struct address mask = {0};
    bool v4 = address_is_v4(&range->address);
    for (unsigned bit = 0; bit < range->prefix; bit++) mask.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    return inet_ntop(v4 ? AF_INET : AF_INET6, mask.bytes + (v4 ? MAPPED_BITS / 8 : 0),
                     arena_alloc(INET6_ADDRSTRLEN, 1), INET6_ADDRSTRLEN);
}

/* Name constraints leave a name type unrestricted unless they mention it, so both DNS and IP always appear.
 * NULL if there is a rule on every host. */
static const char *constraints_of(const struct network_spec *network) {
    const host_patterns hosts = network_intercepted_hosts(network);
    strings permitted = {0};
    bool has_names = false, has_addresses = false;
    EACH (host, &hosts) {
        char address[INET6_ADDRSTRLEN];
        if (host->kind == HOST_ANY) return NULL;
        *(host->kind == HOST_RANGE ? &has_addresses : &has_names) = true;
        PUSH(&permitted,
             host->kind == HOST_RANGE
                 ? text_format("permitted;IP:%s/%s", address_text(&host->address, address), mask_of(host))
                 : text_format("permitted;DNS:%s", host->name));
    }
    strings_sort_unique(&permitted);
    return text_format("critical,%s%s%s", strings_join(&permitted, ","),
                       has_names ? "" : ",permitted;DNS:invalid",
                       has_addresses ? "" : ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
}

/* Frees `text`. */
static const char *take_text(BIO *text, bool written) {
    const char *pem = NULL;
    if (written) {
        char *data = NULL;
        long length = BIO_get_mem_data(text, &data);
        pem = text_slice(data, (size_t)length);
    }
    BIO_free(text);
    return pem;
}

static const char *pem_of(X509 *certificate) {
    BIO *text = BIO_new(BIO_s_mem());
    return take_text(text, text && PEM_write_bio_X509(text, certificate));
}

bool authority_keep(const char **key) {
    BIO *text = *key ? BIO_new_mem_buf(*key, -1) : BIO_new(BIO_s_mem());
    if (!text) return false;
    if (*key) {
        authority.key = PEM_read_bio_PrivateKey(text, NULL, NULL, (void *)"");
        BIO_free(text);
        return authority.key;
    }
    authority.key = EVP_EC_gen("P-256");
    *key = take_text(text, authority.key &&
                               PEM_write_bio_PrivateKey(text, authority.key, NULL, NULL, 0, NULL, NULL));
    return *key;
}

bool authority_create(const struct network_spec *network, const char **pem, struct error *err) {
    const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                           {NID_ext_key_usage, "serverAuth"},
                                           {NID_subject_key_identifier, "hash"},
                                           {NID_name_constraints, constraints_of(network)},
                                           {0}};
    if (!authority.key) authority.key = EVP_EC_gen("P-256");
    authority.server_key = EVP_EC_gen("P-256");
    if (authority.key && authority.server_key)
        authority.certificate = issue("aasm: the authority of one run", authority.key, extensions);
    *pem = authority.certificate ? pem_of(authority.certificate) : NULL;
    return *pem || error_set(err, 0, "make the run's authority: %s", ERR_error_string(ERR_get_error(), NULL));
}

bool authority_certify(SSL *server, const struct endpoint *to) {
    char host[ENDPOINT_TEXT_SIZE], alternative[sizeof "DNS:" + ENDPOINT_TEXT_SIZE];
    struct endpoint portless = *to;
    portless.port = 0;
    struct issued *slot = &authority.cache[text_hash(endpoint_text(&portless, host)) % CACHED_CERTIFICATES];
    if (!slot->certificate || !text_equal(slot->host, host)) {
        snprintf(alternative, sizeof alternative, "%s:%s", *to->name ? "DNS" : "IP", host);
        const struct extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                               {NID_key_usage, "critical,digitalSignature"},
                                               {NID_ext_key_usage, "serverAuth"},
                                               {NID_subject_key_identifier, "hash"},
                                               {NID_authority_key_identifier, "keyid:always"},
                                               {NID_subject_alt_name, alternative},
                                               {0}};
        X509_free(slot->certificate);
        slot->certificate = issue("aasm: an intercepted host", authority.server_key, extensions);
        memcpy(slot->host, host, strlen(host) + 1);
    }
    return slot->certificate && SSL_use_certificate(server, slot->certificate) &&
           SSL_use_PrivateKey(server, authority.server_key);
}
