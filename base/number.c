#include "base/number.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static bool take_digits(const char **at, uint64_t *out) {
    const char *start = *at;
    for (*out = 0; isdigit((unsigned char)**at); ++*at)
        if (__builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, **at - '0', out))
            return false;
    return *at > start;
}

/* Up to three decimals. */
static bool take_thousandths(const char **at, uint64_t *out) {
    *out = 0;
    if (**at != '.') return true;
    ++*at;
    if (!isdigit((unsigned char)**at)) return false;
    for (uint64_t weight = 100; weight && isdigit((unsigned char)**at); weight /= 10, ++*at)
        *out += weight * (uint64_t)(**at - '0');
    return true;
}

static bool scale(uint64_t whole, uint64_t thousandths, uint64_t unit, uint64_t *out) {
    return !__builtin_mul_overflow(whole, unit, out) &&
           !__builtin_add_overflow(*out, thousandths * unit / 1000, out) && *out <= INT64_MAX;
}

bool number_parse(const char *text, uint64_t maximum, uint64_t *out) {
    return take_digits(&text, out) && !*text && *out <= maximum;
}

bool number_parse_size(const char *text, uint64_t *out) {
    static const char prefixes[] = "KMGT";
    uint64_t whole = 0, thousandths = 0, unit = 1;
    if (!take_digits(&text, &whole) || !take_thousandths(&text, &thousandths)) return false;
    if (*text == ' ' && text[1]) text++;
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    if (prefix) {
        unit <<= 10 * (prefix - prefixes + 1);
        text += text[1] == 'i' ? 2 : 1;
    }
    if (*text && strcasecmp(text, "B") != 0) return false;
    return (prefix || !thousandths) && scale(whole, thousandths, unit, out);
}

bool number_parse_duration(const char *text, uint64_t *out) {
    static const char suffixes[] = "smhd";
    static const uint64_t seconds[] = {1, 60, 3600, 86400};
    if (number_parse(text, INT64_MAX, out)) return true;
    *out = 0;
    do {
        uint64_t count = 0, part = 0;
        if (!take_digits(&text, &count) || !*text) return false;
        const char *suffix = strchr(suffixes, *text++);
        if (!suffix || !scale(count, 0, seconds[suffix - suffixes], &part)) return false;
        *out += part;
        if (*out > INT64_MAX) return false;
        if (*text == ' ' && text[1]) text++;
    } while (*text);
    return true;
}

bool number_parse_milli(const char *text, uint64_t *out) {
    uint64_t whole = 0, thousandths = 0;
    return take_digits(&text, &whole) && take_thousandths(&text, &thousandths) && !*text &&
           scale(whole, thousandths, 1000, out);
}
