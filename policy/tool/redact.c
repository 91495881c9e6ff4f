#include "policy/tool/redact.h"

#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>

enum { SHORTEST_VALUE = 8, SHORTEST_TOKEN_BODY = 16, LONGEST_NAME = 64 };

/* The text to replace. `end` is NULL if there is none. */
struct span {
    const char *start, *end;
};

static const char *skip(const char *at, const char *others) {
    while (isalnum((unsigned char)*at) || (*at && strchr(others, *at))) at++;
    return at;
}

/* Examples such as "your-key-here" have no digit, and numbers have no letter. */
static struct span if_secret(const char *start, const char *end, long shortest) {
    bool has_digit = false, has_letter = false;
    for (const char *at = start; at < end; at++) {
        has_digit |= isdigit((unsigned char)*at) != 0;
        has_letter |= isalpha((unsigned char)*at) != 0;
    }
    bool is_example = memmem(start, (size_t)(end - start), "EXAMPLE", strlen("EXAMPLE"));
    return (struct span){start,
                         end - start >= shortest && has_digit && has_letter && !is_example ? end : NULL};
}

static struct span issued_token(const char *word) {
    static const char *const prefixes[] = {"ghp_",
                                           "gho_",
                                           "ghs_",
                                           "ghu_",
                                           "ghr_",
                                           "github_pat_",
                                           "glpat-",
                                           "gldt-",
                                           "pypi-Ag",
                                           "npm_",
                                           "hf_",
                                           "xoxb-",
                                           "xoxp-",
                                           "xapp-",
                                           "sk-",
                                           "sk_live_",
                                           "rk_live_",
                                           "AKIA",
                                           "AIza",
                                           "eyJ",
                                           "hooks.slack.com/services/",
                                           "discord.com/api/webhooks/"};
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        const char *body = *word == *prefixes[i] ? text_after(word, prefixes[i]) : NULL;
        if (!body) continue;
        const char *end = skip(body, body[-1] == '/' ? "_-/" : *word == 'e' ? "_-." : "_-");
        /* A name such as npm_config_python3_path has only short words. */
        for (const char *at = body; at < end; at = skip(at, "") + 1)
            if (skip(at, "") - at >= SHORTEST_TOKEN_BODY) return if_secret(body, end, SHORTEST_TOKEN_BODY);
    }
    return (struct span){0};
}

static struct span private_key(const char *word) {
    const char *body = text_after(word, "PRIVATE KEY-----"), *end = body ? strstr(body, "-----END") : NULL;
    if (!end) return (struct span){0};
    /* Between the two lines in a program that looks for keys, there is code. */
    return skip(body, "+/=\\ \t\r\n:,-") >= end ? if_secret(body, end, SHORTEST_TOKEN_BODY)
                                                : (struct span){0};
}

static struct span url_password(const char *word_end) {
    const char *user = text_after(word_end, "://"), *colon = user ? skip(user, "_.%-") : "";
    const char *end = *colon == ':' ? skip(colon + 1, "_.%+=~!*-") : "";
    return *end == '@' ? if_secret(colon + 1, end, SHORTEST_VALUE) : (struct span){0};
}

static bool is_name_of_secret(const char *name) {
    return fnmatch("*@(token|secret|password|passwd|@(api|access|secret|private)?([-_])key)", name,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* A value without quotes may be a program's variable, so it counts only after the name of an environment
 * variable, an option or a header. */
static struct span named_value(const char *word, const char *word_end) {
    size_t length = (size_t)(word_end - word), gap = strspn(word_end, "=: \\\"'");
    if (!gap || length > LONGEST_NAME) return (struct span){0};
    const char *start = word_end + gap, *end = skip(start, "_+/=-");
    const struct span value = if_secret(start, end, SHORTEST_VALUE);
    if (!value.end || *start == '/' || *end == '(') return (struct span){0};
    char name[LONGEST_NAME + 1] = {0};
    memcpy(name, word, length);
    bool assigns = memchr(word_end, '=', gap) || memchr(word_end, ':', gap),
         is_quoted = strchr("\"'", start[-1]),
         is_plain = strchr(name, '-') || !strpbrk(name, "abcdefghijklmnopqrstuvwxyz");
    bool holds = text_equal(name, "Bearer") ||
                 (is_name_of_secret(name) && (*name == '-' || (assigns && (is_quoted || is_plain))));
    return holds ? (struct span){start, is_quoted ? skip(start, "_+/=.-") : end} : (struct span){0};
}

const char *redact_secrets(const char *text) {
    struct buffer out = {0};
    const char *copied = text;
    for (const char *word = text; *word;) {
        const char *end = skip(word, "_-");
        if (end == word) {
            word++;
            continue;
        }
        struct span found = issued_token(word);
        if (!found.end) found = private_key(word);
        if (!found.end) found = url_password(end);
        if (!found.end) found = named_value(word, end);
        word = found.end ? found.end : end;
        if (!found.end) continue;
        buffer_add(&out, copied, (size_t)(found.start - copied));
        buffer_add(&out, REDACTED, strlen(REDACTED));
        copied = found.end;
    }
    if (out.length) buffer_add(&out, copied, strlen(copied));
    return out.data;
}
