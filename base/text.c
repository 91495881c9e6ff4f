#include "base/text.h"

#include <stdio.h>

enum { COMPARED_LENGTH = 48 };

void buffer_grow(struct buffer *buffer, size_t more) {
    buffer->capacity = (buffer->length + more) * 2 + 32;
    char *grown = arena_alloc(buffer->capacity, 1);
    if (buffer->data) memcpy(grown, buffer->data, buffer->length);
    buffer->data = grown;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = text_vformat(format, args);
    va_end(args);
    buffer_add(buffer, text, strlen(text));
}

char *text_slice(const char *text, size_t length) { return memcpy(arena_alloc(length + 1, 1), text, length); }

char *text_vformat(const char *format, va_list args) {
    char first[256];
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(first, sizeof first, format, args);
    if (length < 0) arena_exhausted();
    char *text = arena_alloc((size_t)length + 1, 1);
    if ((size_t)length < sizeof first)
        memcpy(text, first, (size_t)length);
    else
        vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    return text;
}

char *text_format(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = text_vformat(format, args);
    va_end(args);
    return text;
}

char *text_trim(const char *text) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1])) length--;
    return text_slice(text, length);
}

char *text_replace(const char *text, const char *old, const char *new) {
    struct buffer out = {0};
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
        buffer_add(&out, text, (size_t)(found - text));
        buffer_add(&out, new, strlen(new));
    }
    buffer_add(&out, text, strlen(text));
    return out.data;
}

strings text_split(const char *text, char separator) {
    strings fields = {0};
    while (*text) {
        const char *end = strchrnul(text, separator);
        if (end > text) PUSH(&fields, text_slice(text, (size_t)(end - text)));
        text = *end ? end + 1 : end;
    }
    return fields;
}

static bool alters_layout(uint32_t point) {
    return point < ' ' || (point >= 0x7f && point < 0xa0) || point == 0x200e || point == 0x200f ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

size_t text_character(const char *text, uint32_t *out) {
    static const uint32_t shortest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text;
    *out = *at;
    if (*at < 0x80) return 1;
    if (*at < 0xc0 || *at > 0xf4) return 0;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    uint32_t point = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    *out = point;
    return point >= shortest[length] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff) ? length : 0;
}

size_t text_utf8_span(const char *text) {
    const char *at = text;
    uint32_t point = 0;
    for (size_t length; *at && (length = text_character(at, &point));) at += length;
    return (size_t)(at - text);
}

const char *text_from_utf8(const char *data, size_t length) {
    const char *after_mark = text_after(data, "\xef\xbb\xbf");
    if (text_utf8_span(data) < length) return NULL;
    return after_mark ? after_mark : data;
}

/* The length of the character at `at`, or 0 if it has to be escaped. */
static size_t printable_length(const unsigned char *at) {
    uint32_t point = 0;
    size_t length = text_character((const char *)at, &point);
    return alters_layout(point) ? 0 : length;
}

const char *text_printable(const char *text) {
    struct buffer out = {0};
    const unsigned char *at = (const unsigned char *)text;
    while (*at >= ' ' && *at <= '~') at++;
    if (!*at) return text_slice(text, (size_t)((const char *)at - text));
    for (at = (const unsigned char *)text; *at;) {
        size_t length = printable_length(at);
        if (length)
            buffer_add(&out, at, length);
        else
            buffer_printf(&out, "\\x%02x", *at);
        at += length ? length : 1;
    }
    return buffer_text(&out);
}

const char *text_quoted(const char *text, const char *quote) {
    struct buffer out = {0};
    for (; *text; text++) buffer_add(&out, *text == '\'' ? quote : text, *text == '\'' ? strlen(quote) : 1);
    return text_format("'%s'", buffer_text(&out));
}

const char *text_for_shell(const char *text) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:+@";
    return text[strspn(text, plain)] ? text_quoted(text, "'\\''") : text;
}

const char *text_after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && text_equal(text + length - tail, suffix);
}

uint32_t text_hash(const char *text) {
    uint32_t hash = 0x811c9dc5;
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x01000193;
    return hash;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort_unique(strings *list) {
    SORT(list, compare_strings);
    size_t kept = 0;
    EACH (item, list)
        if (!kept || !text_equal(list->items[kept - 1], *item)) list->items[kept++] = *item;
    list->count = kept;
}

bool strings_contain(const strings *list, const char *text) {
    EACH (item, list)
        if (text_equal(*item, text)) return true;
    return false;
}

const char *strings_join(const strings *list, const char *separator) {
    struct buffer out = {0};
    EACH (item, list) buffer_printf(&out, "%s%s", item == list->items ? "" : separator, *item);
    return buffer_text(&out);
}

int words_find(const char *const *words, const char *text) {
    for (int i = 0; words[i]; i++)
        if (text_equal(words[i], text)) return i;
    return -1;
}

const char *words_join(const char *const *words) {
    strings list = {0};
    for (; *words; words++) PUSH(&list, *words);
    return strings_join(&list, ", ");
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Insertions and deletions cost 1 and a replacement 2, so that a word's longer or shorter form wins. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strnlen(a, COMPARED_LENGTH), columns = strnlen(b, COMPARED_LENGTH);
    size_t costs[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= columns; j++) costs[j] = j;
    for (size_t i = 1; i <= rows; i++) {
        size_t diagonal = costs[0];
        costs[0] = i;
        for (size_t j = 1; j <= columns; j++) {
            size_t replace = diagonal + ((a[i - 1] | 0x20) == (b[j - 1] | 0x20) ? 0 : 2);
            diagonal = costs[j];
            costs[j] = smaller(replace, smaller(costs[j], costs[j - 1]) + 1);
        }
    }
    return costs[columns];
}

const char *words_nearest(const char *const *words, const char *text) {
    const char *nearest = "";
    size_t best = SIZE_MAX;
    for (; *words; words++) {
        size_t score = edit_distance(text, *words) * 1000 / (strlen(text) + strlen(*words) + 1);
        if (score < best) nearest = *words;
        best = smaller(best, score);
    }
    return nearest;
}

const char *words_misspelt(const char *const *words, const char *text) {
    const char *nearest = words_nearest(words, text);
    size_t letters = strlen(text + strspn(text, "-"));
    for (; *words && letters > 2; words++)
        if (text_after(*words, text)) return *words;
    return *nearest && edit_distance(text, nearest) <= letters / 3 + 1 ? nearest : NULL;
}
