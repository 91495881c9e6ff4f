#include "runner/attestation/envelope.h"

#include "base/format/base64.h"
#include "base/format/digest.h"
#include "base/format/json_read.h"
#include "base/format/json_write.h"

#include <errno.h>

#define PAYLOAD_TYPE "application/vnd.in-toto+json"
#define STATEMENT_TYPE "https://in-toto.io/Statement/v1"
#define PREDICATE_TYPE "urn:aasm:attestation:run:v1"

enum { MAX_ENVELOPE_BYTES = 1 << 20, MAX_SIGNATURES = 16 };

/* DSSE's pre-authentication encoding, which is what is signed. */
static struct bytes authenticated(struct bytes payload) {
    struct buffer out = {0};
    buffer_printf(&out, "DSSEv1 %zu %s %zu ", strlen(PAYLOAD_TYPE), PAYLOAD_TYPE, payload.length);
    buffer_add(&out, payload.data, payload.length);
    return (struct bytes){out.data, out.length};
}

static struct json_object *encoded(struct bytes bytes) {
    char *text = arena_alloc(BASE64_SIZE(bytes.length), 1);
    base64_encode(bytes.data, bytes.length, text);
    return json_new_text(text);
}

/* DSSE allows both alphabets. The bytes end in a NUL, and there are none if it is not base64. */
static struct bytes decoded(const char *text) {
    text = text_replace(text_replace(text ? text : "", "-", "+"), "_", "/");
    char *data = arena_alloc(strlen(text) + 1, 1);
    size_t length = 0;
    if (!base64_decode(text, strlen(text), data, &length)) length = 0;
    data[length] = '\0';
    return (struct bytes){data, length};
}

static const char *digest_of(const struct attested_file *subject) {
    return digest_hex_of(subject->content.data, subject->content.length);
}

static const char *statement_of(const struct attested_file subjects[SUBJECT_FILES],
                                struct json_object *predicate) {
    struct json_object *statement = json_keep(json_object_new_object());
    json_set(statement, "_type", json_new_text(STATEMENT_TYPE));
    struct json_object *list = json_set(statement, "subject", json_object_new_array());
    for (size_t i = 0; i < SUBJECT_FILES; i++) {
        struct json_object *subject = json_append(list, json_object_new_object());
        json_set(subject, "name", json_new_text(subjects[i].name));
        json_set(json_set(subject, "digest", json_object_new_object()), "sha256",
                 json_new_text(digest_of(&subjects[i])));
    }
    json_set(statement, "predicateType", json_new_text(PREDICATE_TYPE));
    json_set(statement, "predicate", predicate);
    return json_format(statement, JSON_COMPACT);
}

bool envelope_make(const struct signing_key *key, const struct attested_file subjects[SUBJECT_FILES],
                   const char *predicate, const char **out, struct error *err) {
    struct json_object *parsed = json_parse(predicate, strlen(predicate), err);
    if (!parsed) return error_wrap(err, "the predicate");
    const char *statement = statement_of(subjects, parsed);
    struct bytes payload = {statement, strlen(statement)}, signature;
    if (!signature_make(key, authenticated(payload), &signature, err)) return false;
    struct json_object *envelope = json_keep(json_object_new_object());
    json_set(envelope, "payloadType", json_new_text(PAYLOAD_TYPE));
    json_set(envelope, "payload", encoded(payload));
    struct json_object *entry =
        json_append(json_set(envelope, "signatures", json_object_new_array()), json_object_new_object());
    json_set(entry, "keyid", json_new_text(key->id));
    json_set(entry, "sig", encoded(signature));
    *out = text_format("%s\n", json_format(envelope, JSON_COMPACT));
    return true;
}

/* A key id is only a hint, and is not signed, so every signature is tried. */
static bool read_signed_payload(const struct signing_key *key, const char *path, struct bytes *out,
                                struct error *err) {
    struct buffer text = {0};
    if (!json_read(path, MAX_ENVELOPE_BYTES, &text, err))
        return err->errnum == ENOENT &&
               error_set(err, 0, "%s is missing; a finished run with --sign-key leaves it", path);
    struct json_object *envelope = json_parse(buffer_text(&text), text.length, err);
    if (!envelope) return error_wrap(err, path);
    struct json_object *signatures = json_at(json_keep(envelope), "signatures");
    *out = decoded(json_text_at(envelope, "payload"));
    if (!json_is(envelope, "payloadType", PAYLOAD_TYPE) || !out->length ||
        json_count(signatures) > MAX_SIGNATURES)
        return error_set(err, 0,
                         "%s is not a DSSE envelope of an in-toto Statement, with at most %d signatures",
                         path, MAX_SIGNATURES);
    bool holds = false;
    EACH_JSON (entry, signatures)
        if (!holds &&
            !signature_check(key, authenticated(*out), decoded(json_text_at(entry, "sig")), &holds, err))
            return false;
    return holds || error_set(err, 0, "this key did not sign it, or the statement has changed");
}

static bool check_statement(struct json_object *statement, const struct attested_file subjects[SUBJECT_FILES],
                            struct error *err) {
    struct json_object *list = json_at(statement, "subject");
    if (!json_is(statement, "_type", STATEMENT_TYPE) ||
        !json_is(statement, "predicateType", PREDICATE_TYPE) || json_count(list) != SUBJECT_FILES)
        return error_set(err, 0, "the statement is not " PREDICATE_TYPE);
    for (size_t i = 0; i < SUBJECT_FILES; i++)
        if (!json_is(json_object_array_get_idx(list, i), "digest.sha256", digest_of(&subjects[i])))
            return error_set(err, 0, "the %s is not, byte for byte, the one that was signed",
                             subjects[i].name);
    return true;
}

struct json_object *envelope_verify(const struct signing_key *key, const char *path,
                                    const struct attested_file subjects[SUBJECT_FILES], struct error *err) {
    struct bytes payload = {0};
    if (!read_signed_payload(key, path, &payload, err)) return NULL;
    struct json_object *statement = json_parse(payload.data, payload.length, err);
    return statement && check_statement(json_keep(statement), subjects, err) ? statement : NULL;
}
