#include "netns/proxy/broker/mask.h"

#include "base/format/base64.h"

#include <ctype.h>

/* Longest first, so that a secret which holds another is masked whole. */
static VEC(struct bytes) forms;
static struct arena forms_arena;

/* Which bytes wait must not depend on a secret's text: a job that makes the host send a guess could see from
 * the wait whether a secret starts so. It depends only on whether all forms keep to these characters. */
static const char token_punctuation[] = "-._~+/=%\\:";
static bool has_other_characters;

static bool is_token_character(unsigned char byte) {
    return isalnum(byte) || (byte && strchr(token_punctuation, byte));
}

static int compare_longest_first(const void *left, const void *right) {
    const struct bytes *a = left, *b = right;
    return (a->length < b->length) - (a->length > b->length);
}

static void add_form(const char *text) {
    EACH (form, &forms)
        if (text_equal(form->data, text)) return;
    if (strlen(text) < SHORTEST_MASKED) return;
    for (const char *at = text; *at; at++) has_other_characters |= !is_token_character((unsigned char)*at);
    ARENA_USE(&forms_arena);
    PUSH(&forms, (struct bytes){text_format("%s", text), strlen(text)});
    SORT(&forms, compare_longest_first);
}

/* The digits that depend on the secret alone, when `offset` bytes come before it. */
static void add_base64(const char *secret, size_t offset) {
    const char *padded = text_format("%*s%s", (int)offset, "", secret);
    char *encoded = arena_alloc(BASE64_SIZE(strlen(padded)), 1);
    base64_encode(padded, strlen(padded), encoded);
    encoded[strlen(padded) * 8 / 6] = '\0';
    const char *own = encoded + (offset * 8 + 5) / 6;
    add_form(own);
    add_form(text_replace(text_replace(own, "+", "-"), "/", "_"));
    add_form(text_replace(own, "/", "\\/"));
}

static const char *percent_encoded(const char *secret) {
    struct buffer out = {0};
    for (const unsigned char *at = (const unsigned char *)secret; *at; at++)
        buffer_printf(&out, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
    return buffer_text(&out);
}

void mask_add_secret(const char *secret) {
    ARENA_SCOPE;
    const char *escaped = text_replace(text_replace(secret, "\\", "\\\\"), "\"", "\\\"");
    if (strlen(secret) < SHORTEST_MASKED) return;
    add_form(secret);
    add_form(escaped);
    add_form(text_replace(escaped, "/", "\\/"));
    add_form(percent_encoded(secret));
    for (size_t offset = 0; offset < 3; offset++) add_base64(secret, offset);
}

bool mask_in_place(char *data, size_t length) {
    bool found = false;
    EACH (form, &forms)
        for (char *at = data;
             length && (at = memmem(at, length - (size_t)(at - data), form->data, form->length));
             at += form->length) {
            memset(at, '*', form->length);
            found = true;
        }
    return found;
}

/* How many bytes at the end could be the start of some secret that is as long as the longest. */
static size_t last_word_length(const char *data, size_t length) {
    const size_t most = forms.count ? forms.items[0].length - 1 : 0;
    size_t count = 0;
    for (; count < length && count < most; count++) {
        const unsigned char byte = (unsigned char)data[length - 1 - count];
        if (!(has_other_characters ? isprint(byte) : is_token_character(byte))) break;
    }
    return count;
}

/* How many bytes at the end are the start of a secret. */
static size_t started_length(const char *data, size_t length) {
    const char *end = data + length, *earliest = end;
    EACH (form, &forms) {
        const char *at = length < form->length ? data : end - form->length + 1;
        while (at < earliest && (at = memchr(at, *(const char *)form->data, (size_t)(earliest - at)))) {
            if (memcmp(at, form->data, (size_t)(end - at)) == 0) earliest = at;
            at++;
        }
    }
    return (size_t)(end - earliest);
}

bool masker_add(struct masker *masker, struct bytes more, struct buf *out) {
    struct buf *held = &masker->held;
    if (!more.length) return true;
    if (!buf_add(held, more.data, more.length)) return false;
    masker->has_masked |= mask_in_place(held->data, held->length);
    size_t decided =
        held->length - (masker->is_dialogue ? started_length : last_word_length)(held->data, held->length);
    if (decided == held->length) return buf_move(out, held);
    if (!buf_add(out, held->data, decided)) return false;
    buf_consume(held, decided);
    return true;
}

bool masker_flush(struct masker *masker, struct buf *out) { return buf_move(out, &masker->held); }
