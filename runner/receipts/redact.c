#include "runner/receipts/redact.h"

#include "base/path.h"
#include "policy/rules.h"

#include <ctype.h>
#include <unistd.h>

enum { SHORTEST_SECRET = 8, SHORTEST_TOKEN = 12, LONGEST_WORD = 14 };

bool redactor_names_a_secret(const char *name) {
    static const char *const fragments[] = {"TOKEN", "KEY", "SECRET", "PASS", "CRED", "AUTH"};
    for (size_t i = 0; i < COUNT(fragments); i++)
        if (strcasestr(name, fragments[i])) return !strcasestr(name, "AUTHOR_");
    return false;
}

/* Skips a value that is an existing path or a part of the working directory. It is no secret, and would
 * withhold nearly every text. */
static void remember(struct redactor *redactor, const struct spec *spec, const char *value) {
    if (strlen(value) < SHORTEST_SECRET || (*value == '/' && access(value, F_OK) == 0) ||
        strstr(spec->workdir.path, value))
        return;
    PUSH(&redactor->secrets, value);
    /* Inside a logged path, the value would have its slashes normalised. */
    if (strchr(value, '/') && strlen(path_clean(value)) >= SHORTEST_SECRET)
        PUSH(&redactor->secrets, path_clean(value));
}

/* Under a name that gives no hint, a plain word such as "production" is taken for a setting. */
static bool could_be_secret(const char *value) {
    return strpbrk(value, "0123456789") || strlen(value) >= LONGEST_WORD;
}

struct redactor redactor_for(const struct spec *spec, const struct policy *policy, char *const *environment) {
    struct redactor redactor = {0};
    EACH (secret, &policy->secrets.found) remember(&redactor, spec, secret->value);
    for (; environment && *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (!equals) continue;
        const char *name = text_slice(*environment, (size_t)(equals - *environment));
        const struct rule *named = rules_find(&policy->effective->lists[LIST_ENV].rules, name);
        if (redactor_names_a_secret(name) ||
            (named && named->origin.author != BY_PROFILE && could_be_secret(equals + 1)))
            remember(&redactor, spec, equals + 1);
    }
    EACH (rule, &policy->effective->lists[LIST_ENV_SET].rules)
        if (redactor_names_a_secret(rule->text) || could_be_secret(rule->value))
            remember(&redactor, spec, rule->value);
    return redactor;
}

/* A key is long and has a digit, which tells it from a name such as sk-learn-examples. */
static bool starts_a_key(const char *at) {
    static const char *const prefixes[] = {"sk-",   "sk_",         "rk_",    "ghp_", "gho_", "ghu_", "ghs_",
                                           "ghr_",  "github_pat_", "glpat-", "xox",  "AKIA", "ASIA", "AIza",
                                           "ya29.", "npm_",        "pypi-",  "hf_",  "eyJ"};
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        const char *rest = *at == *prefixes[i] ? text_after(at, prefixes[i]) : NULL;
        size_t length = 0, varied = 0;
        for (; rest && (isalnum((unsigned char)rest[length]) || rest[length] == '-' || rest[length] == '_');
             length++)
            varied += isdigit((unsigned char)rest[length]) || isupper((unsigned char)rest[length]);
        if (length >= SHORTEST_TOKEN && varied) return true;
    }
    return false;
}

static bool has_password_in_url(const char *text) {
    for (const char *at = text; (at = strstr(at, ":/")); at++) {
        const char *user = at + 1 + strspn(at + 1, "/");
        size_t length = strcspn(user, "@/ ");
        if (user[length] == '@' && memchr(user, ':', length)) return true;
    }
    return false;
}

bool redactor_matches(const struct redactor *redactor, const char *text) {
    EACH (secret, &redactor->secrets)
        if (strcasestr(text, *secret)) return true;
    for (const char *at = text; *at; at++) {
        if ((at == text || !isalnum((unsigned char)at[-1])) && starts_a_key(at)) return true;
        size_t name = 0;
        while (*at == '=' && at - name > text &&
               (isalnum((unsigned char)*(at - name - 1)) || *(at - name - 1) == '_'))
            name++;
        if (name && strcspn(at + 1, " /&") >= SHORTEST_SECRET &&
            redactor_names_a_secret(text_slice(at - name, name)))
            return true;
    }
    return strstr(text, "-----BEGIN") || has_password_in_url(text);
}
