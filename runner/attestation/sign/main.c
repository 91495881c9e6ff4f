/* aasm-sign: answers one request of protocol.h. A separate program, so that aasm does not load OpenSSL. */
#include "base/fd.h"
#include "base/format/digest.h"
#include "runner/attestation/protocol.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <sys/prctl.h>

#define MAKE_ONE "make one with: openssl genpkey -algorithm ed25519"

static int refuse_passphrase(char *passphrase, int size, int writing, void *asked) {
    (void)passphrase, (void)size, (void)writing;
    *(bool *)asked = true;
    return -1;
}

static EVP_PKEY *read_key(struct bytes pem, bool is_private, bool *encrypted) {
    BIO *input = BIO_new_mem_buf(pem.data, (int)pem.length);
    EVP_PKEY *key = is_private ? PEM_read_bio_PrivateKey(input, NULL, refuse_passphrase, encrypted)
                               : PEM_read_bio_PUBKEY(input, NULL, refuse_passphrase, encrypted);
    BIO_free(input);
    return key;
}

static bool holds(struct bytes pem, const char *text) {
    return memmem(pem.data, pem.length, text, strlen(text));
}

static const char *why_unreadable(struct bytes pem, bool is_private, bool encrypted) {
    if (!is_private)
        return holds(pem, "PRIVATE KEY-----")
                   ? "it is a private key; give its public half, from: openssl pkey -pubout"
                   : "it is not a public key in PEM; write one with: openssl pkey -pubout";
    if (encrypted) return "it is encrypted; decrypt it into a pipe, as in --sign-key <(openssl pkey -in KEY)";
    if (holds(pem, "OPENSSH PRIVATE KEY-----"))
        return "it is in OpenSSH's format, and not PKCS #8; " MAKE_ONE;
    return holds(pem, "PUBLIC KEY-----") ? "it is a public key; give the private one"
                                         : "it is not a private key in PEM; " MAKE_ONE;
}

static bool is_p256(const EVP_PKEY *key) {
    char group[64];
    return EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, group, sizeof group, NULL) &&
           text_equal(group, "prime256v1");
}

/* The SHA-256 of its SubjectPublicKeyInfo. */
static const char *id_of(const EVP_PKEY *key) {
    unsigned char *der = NULL;
    int length = i2d_PUBKEY(key, &der);
    const char *id = length > 0 ? digest_hex_of(der, (size_t)length) : NULL;
    OPENSSL_free(der);
    return id;
}

static bool sign(EVP_MD_CTX *context, EVP_PKEY *key, const char *digest, struct sign_request *request) {
    size_t length = (size_t)EVP_PKEY_get_size(key);
    unsigned char *signature = arena_alloc(length, 1);
    if (EVP_DigestSignInit_ex(context, NULL, digest, NULL, NULL, key, NULL) != 1 ||
        EVP_DigestSign(context, signature, &length, request->message.data, request->message.length) != 1)
        return false;
    request->signature = (struct bytes){signature, length};
    return true;
}

static bool verify(EVP_MD_CTX *context, EVP_PKEY *key, const char *digest, struct sign_request *request) {
    if (EVP_DigestVerifyInit_ex(context, NULL, digest, NULL, NULL, key, NULL) != 1) return false;
    if (EVP_DigestVerify(context, request->signature.data, request->signature.length, request->message.data,
                         request->message.length) != 1)
        request->signature.length = 0;
    return true;
}

static bool answer(struct sign_request *request, struct error *err) {
    bool signs = request->operation == OPERATION_SIGN, encrypted = false;
    EVP_PKEY *key = read_key(request->key, signs, &encrypted);
    if (!key) return error_set(err, 0, "%s", why_unreadable(request->key, signs, encrypted));
    if (!EVP_PKEY_is_a(key, "ED25519") && !is_p256(key))
        return error_set(err, 0, "it is neither an Ed25519 nor a P-256 key; " MAKE_ONE);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    request->key_id = id_of(key);
    request->key.length = 0;
    return (context && request->key_id &&
            (signs ? sign : verify)(context, key, is_p256(key) ? "SHA256" : NULL, request)) ||
           error_set(err, 0, "OpenSSL cannot use it");
}

/* It ends with _exit, which frees the key too. */
int main(void) {
    struct sign_request request = {0};
    struct codec codec = {0};
    struct buffer out = {0};
    struct error err;
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || !bytes_unseal(STDIN_FILENO, &codec.input, &err))
        _exit(STATUS_REFUSED);
    code_sign_request(&codec, &request);
    if (!codec_finish(&codec, &err) || !answer(&request, &err))
        _exit(fd_write_all(STDOUT_FILENO, err.text, strlen(err.text)) ? STATUS_INVALID : STATUS_REFUSED);
    code_sign_request(&(struct codec){.output = &out}, &request);
    _exit(fd_write_all(STDOUT_FILENO, out.data, out.length) ? 0 : STATUS_REFUSED);
}
