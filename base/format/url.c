#include "base/format/url.h"

#include "base/text.h"

#include <ctype.h>

enum { SHORTEST_TOKEN = 12, FEWEST_CHANGES = 4 };

/* Words and version numbers seldom change between digits, lower case and upper case. A capital that starts a
 * word does not count. */
static bool looks_random(const char *word, size_t length) {
    size_t changes = 0;
    for (size_t i = 1; i < length; i++) {
        unsigned char before = (unsigned char)word[i - 1], now = (unsigned char)word[i];
        bool starts_word =
            i + 2 < length && islower((unsigned char)word[i + 1]) && islower((unsigned char)word[i + 2]);
        changes += !isdigit(before) != !isdigit(now) || (islower(before) && isupper(now) && !starts_word);
    }
    return length >= SHORTEST_TOKEN && (changes >= FEWEST_CHANGES || length >= (size_t)3 * SHORTEST_TOKEN);
}

/* What follows a name and one of `separators`, or NULL. A variable or a command's output is no secret in
 * itself. */
static const char *value_after(const char *rest, const char *separators) {
    if (*separators != ' ') rest += strspn(rest, " \t\"'");
    size_t separator = strspn(rest, separators);
    rest += separator + strspn(rest + separator, " \t\\\"'");
    return separator && *rest && !strchr("$`", *rest) ? rest : NULL;
}

/* Returns where in `word` the first of `names` that ends it starts, or NULL. */
static const char *ending(const char *word, size_t length, const char *const *names) {
    for (; *names; names++) {
        size_t size = strlen(*names);
        if (length >= size && strncasecmp(word + length - size, *names, size) == 0)
            return word + length - size;
    }
    return NULL;
}

static bool ends_with_long_name(const char *word, size_t length) {
    static const char *const names[] = {"password", "passwd",        "passphrase", "secret", "token",
                                        "apikey",   "authorization", "authident",  NULL};
    return ending(word, length, names);
}

/* These also end other words, such as `bypass` and `compat`. */
static bool ends_with_short_name(const char *word, size_t length) {
    static const char *const names[] = {"key",        "pass",        "pwd",    "pat", "auth",
                                        "credential", "credentials", "cookie", NULL};
    const char *name = ending(word, length, names);
    return name && (name == word || !isalpha((unsigned char)name[-1]) ||
                    (islower((unsigned char)name[-1]) && isupper((unsigned char)*name)));
}

bool is_name_of_secret(const char *name) {
    return ends_with_long_name(name, strlen(name)) || ends_with_short_name(name, strlen(name));
}

static bool assigns_a_secret(const char *word, size_t length, bool is_option) {
    const char *end = word + length, *argument = value_after(end, " ");
    if (length == strlen("bearer") && strncasecmp(word, "bearer", length) == 0) return argument;
    if (!is_option || (argument && *argument == '-')) argument = NULL;
    /* In a URL's path, a slash follows the name. */
    if (ends_with_long_name(word, length)) return argument || value_after(end, *end == '/' ? "/" : "=:");
    if (ends_with_short_name(word, length)) return argument || value_after(end, "=:");
    /* As curl takes a login. */
    if (!argument || (!text_after(word, "u ") && !text_after(word, "user "))) return false;
    size_t user = strcspn(argument, ": ");
    return user && argument[user] == ':' && value_after(argument + user, ":");
}

/* Go and git take a proxy's URL without its scheme. */
static bool has_login_without_scheme(const char *text) {
    const char *colon = NULL;
    for (const char *at = text; *at; at++) {
        if (*at == '@' && colon && at > colon + 1 && isalnum((unsigned char)at[1])) return true;
        if (*at == ':' && at > text && !strchr("/$%", at[1])) colon = at;
        if (isspace((unsigned char)*at) || *at == '@') colon = NULL;
    }
    return false;
}

bool text_may_hold_token(const char *text) {
    static const char *const prefixes[] = {"ghp_",    "gho_",     "ghs_",    "ghu_",  "github_pat_",
                                           "glpat-",  "gldt-",    "pypi-Ag", "xoxb-", "xoxp-",
                                           "sk-ant-", "sk-proj-", "AKIA",    "eyJ"};
    for (const char *word = text, *end = NULL; *word; word = *end ? end + 1 : end) {
        for (end = word; isalnum((unsigned char)*end);) end++;
        if (looks_random(word, (size_t)(end - word)) ||
            assigns_a_secret(word, (size_t)(end - word), word > text && word[-1] == '-'))
            return true;
        for (size_t i = 0; i < COUNT(prefixes); i++)
            if (text_after(word, prefixes[i])) return true;
    }
    return has_login_without_scheme(text);
}

/* A password with a slash in it ends the authority early, and is then taken for a port. */
static bool has_valid_port(const char *host) {
    const char *colon = strchr(*host == '[' ? strchrnul(host, ']') : host, ':');
    return !colon || strchr("',|", colon[1 + strspn(colon + 1, "0123456789")]);
}

/* Up to what ends a URL in a command, or starts the next in a list such as GOPROXY's. */
static const char *url_at(const char *start) {
    size_t length = strcspn(start, " \t\r\n\"<>");
    const char *url = text_slice(start, length), *next = strstr(url, "://");
    while (next && next > url && !strchr(",|;", *next)) next--;
    return next > url ? text_slice(url, (size_t)(next - url)) : url;
}

/* An npm scope follows a slash. Conda's tokens follow /t/. */
static bool path_may_hold_token(const char *path) {
    const char *at = strrchr(path, '@');
    return (at && at[-1] != '/') || strpbrk(path, "?#") || strstr(path, "/t/") || text_may_hold_token(path);
}

static bool ends_with_web_scheme(const char *text) {
    size_t length = strlen(text);
    /* Java escapes each colon when it writes a properties file. */
    length -= length && text[length - 1] == '\\';
    length -= length && tolower((unsigned char)text[length - 1]) == 's';
    return length >= strlen("http") &&
           strncasecmp(text + length - strlen("http"), "http", strlen("http")) == 0;
}

static const char *strip_logins(const char *text, bool searches_path) {
    struct buffer out = {0};
    for (const char *mark = NULL; (mark = strstr(text, "://"));) {
        const char *before = text_slice(text, (size_t)(mark - text)), *url = url_at(mark + strlen("://"));
        const char *path = url + strcspn(url, "/?#"), *authority = text_slice(url, (size_t)(path - url));
        const char *at = strrchr(authority, '@'), *host = at ? at + 1 : authority;
        bool is_web = ends_with_web_scheme(before);
        const char *user = at && !is_web ? text_slice(authority, (size_t)(at - authority)) : "";
        if (strchr(user, ':') || text_may_hold_token(user) || (is_web && !has_valid_port(host)) ||
            (searches_path && (path_may_hold_token(path) || text_may_hold_token(strchrnul(host, ';')))))
            return NULL;
        buffer_printf(&out, "%s://%s%s", before, is_web ? host : authority, path);
        text = mark + strlen("://") + strlen(url);
    }
    buffer_printf(&out, "%s", text);
    return out.data;
}

const char *url_without_secrets(const char *text) { return strip_logins(text, true); }

const char *url_without_login(const char *text) { return strip_logins(text, false); }
