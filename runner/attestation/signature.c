#include "runner/attestation/signature.h"

#include "base/fd.h"
#include "base/os/helper.h"
#include "base/os/install.h"
#include "runner/attestation/protocol.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

/* The time is long enough for a password manager to ask its question. */
enum { MAX_KEY_BYTES = 64 << 10, PIPE_SECONDS = 60 };

const char *signature_program(void) { return install_path("libexec/aasm/aasm-sign"); }

const char *signature_key_name(const char *path) {
    return strstr(path, "PRIVATE KEY-----") ? "(a key's text, where its file's path belongs)" : path;
}

static bool ask(struct sign_request *request, struct error *err) {
    static const char *const argv[] = {"aasm-sign", NULL};
    struct buffer question = {0}, answer = {0};
    bool failed = false;
    code_sign_request(&(struct codec){.output = &question}, request);
    if (!helper_run(signature_program(), argv, (struct bytes){question.data, question.length}, &answer,
                    &failed, err))
        return error_wrap(err, "signatures need all of aasm, and OpenSSL's libcrypto");
    if (failed) return error_set(err, 0, "%s", answer.length ? answer.data : "aasm-sign failed");
    struct codec codec = {.input = {buffer_text(&answer), answer.length}};
    code_sign_request(&codec, request);
    return codec_finish(&codec, err);
}

static bool read_key(const char *path, struct signing_key *key, struct error *err) {
    struct buffer content = {0};
    SCOPED_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return error_set(err, errno, "open it");
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, PIPE_SECONDS * 1000) == 0)
        return error_set(err, 0, "nothing was written to it within %d s; start its writer first",
                         PIPE_SECONDS);
    if (fcntl(fd, F_SETFL, 0) < 0 || fstat(fd, &key->file) < 0 || !fd_read_all(fd, MAX_KEY_BYTES, &content))
        return errno == EFBIG
                   ? error_set(err, 0, "it has more than 64 KiB, and so is no key; name the PEM file")
                   : error_set(err, errno, "read it");
    const char *text = text_from_utf8(buffer_text(&content), content.length);
    if (!text)
        return error_set(err, 0, "it is not PEM in UTF-8; convert it with openssl pkey, or with iconv");
    key->pem = (struct bytes){text, strlen(text)};
    return true;
}

const struct signing_key *signature_load_key(const char *path, bool is_private, struct error *err) {
    struct signing_key *key = NEW(struct signing_key);
    if (is_private && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0) {
        error_set(err, errno, "keep it out of core dumps");
        return NULL;
    }
    if (!read_key(path, key, err)) return NULL;
    if (is_private && S_ISREG(key->file.st_mode) && key->file.st_nlink > 1) {
        error_set(err, 0, "it has another hard link, by which a job might read it; remove that link");
        return NULL;
    }
    struct sign_request trial = {is_private ? OPERATION_SIGN : OPERATION_VERIFY, .key = key->pem};
    if (!ask(&trial, err)) return NULL;
    key->id = trial.key_id;
    return key;
}

bool signature_make(const struct signing_key *key, struct bytes message, struct bytes *out,
                    struct error *err) {
    struct sign_request request = {OPERATION_SIGN, key->pem, .message = message};
    if (!ask(&request, err)) return false;
    *out = request.signature;
    return true;
}

bool signature_check(const struct signing_key *key, struct bytes message, struct bytes signature, bool *holds,
                     struct error *err) {
    struct sign_request request = {OPERATION_VERIFY, key->pem, message, .signature = signature};
    if (!ask(&request, err)) return false;
    *holds = request.signature.length > 0;
    return true;
}
