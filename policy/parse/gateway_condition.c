#include "policy/parse/gateway_condition.h"

#include "base/text.h"

#include <ctype.h>
#include <locale.h>
#include <strings.h>
#include <wctype.h>

/* clang-format off */
static const char *const variables[] = {
    "command", "governance_level", "method", "path", "tool", "tool_result", "url",
    "agent.age", "agent.children_count", "agent.depth", "agent.is_leaf", "agent.is_root",
    "agent.parent_agent_id", "agent.risk_tier", "agent.team_id",
    "child.risk_tier", "child.tool", "parent.risk_tier",
    "source.team_id", "target.channel_id", "target.team_id",
    "team.active_agents", "team.budget_remaining", "team.parallel_agents", NULL};
static const char *const keywords[] = {
    "AND", "OR", "contains", "starts_with", "in", "not_in", "true", "false",
    "L0", "L1", "L2", "L3", "Low", "Medium", "High", "Critical", NULL};
/* clang-format on */

static bool is_alphanumeric(uint32_t character) {
    static locale_t unicode;
    if (character < 0x80) return isalnum((int)character);
    if (!unicode) unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return unicode && iswalnum_l(character, unicode);
}

/* The bytes in the leading run of letters, digits and `also`. */
static size_t word_length(const char *text, const char *also) {
    size_t length = 0;
    while (text[length]) {
        uint32_t character = 0;
        size_t size = text_character(text + length, &character);
        if (!size || !(strchr(also, text[length]) || is_alphanumeric(character))) break;
        length += size;
    }
    return length;
}

/* The gateway looks for levels everywhere, even in strings and in the middle of words. */
static const char *level_problem(const char *at) {
    for (size_t length = 0; (at = strchr(at, 'L')); at += length) {
        length = word_length(at, "_");
        size_t digits = strspn(at + 1, "0123456789");
        if (digits && digits + 1 == length && (digits > 1 || at[1] > '3'))
            return text_format(
                "unknown governance level \"%.80s\"; write L0, L1, L2 or L3 (L and a number is "
                "read as a level even in quotes)",
                text_slice(at, length));
    }
    return NULL;
}

static bool is_number(const char *word) {
    char *end = NULL;
    (void)strtod(word, &end);
    return !*end && !strpbrk(word, "xX");
}

static bool is_known(const char *word) {
    const char *member = text_after(word, "args.");
    if (!member) member = text_after(word, "tool_result.");
    return (member && *member) || words_find(variables, word) >= 0 || words_find(keywords, word) >= 0 ||
           is_number(word);
}

static const char *cure_for(const char *word, const char *previous, bool follows_comparison) {
    for (const char *const *keyword = keywords; *keyword; keyword++)
        if (strcasecmp(*keyword, word) == 0) return text_format("write %s", *keyword);
    if (strcasecmp(word, "always") == 0) return "to ask every time, write \"true\"";
    if (text_equal(word, "args") || text_equal(word, "args.")) return "name an argument, as in args.path";
    if (isdigit((unsigned char)*word)) return "write a plain number, and a time in seconds";
    if (follows_comparison && text_equal(previous, "governance_level")) return "write L0, L1, L2 or L3";
    if (follows_comparison && text_ends_with(previous, ".risk_tier"))
        return "write Low, Medium, High or Critical";
    if (follows_comparison) return "put text in double quotes";
    if (*previous && words_find(keywords, previous) < 0)
        return "the operators are ==, !=, <, <=, >, >=, contains, starts_with, in and not_in";
    return text_format("did you mean \"%s\"?", words_nearest(variables, word));
}

/* A list ends at its first ], even one in quotes. An unclosed list or string takes the rest. */
static const char *after_literal(const char *at) {
    char closer = *at++ == '[' ? ']' : '"';
    for (; *at && *at != closer; at++)
        if (closer == '"' && *at == '\\' && at[1]) at++;
    return *at ? at + 1 : at;
}

static const char *variable_problem(const char *at) {
    const char *previous = "";
    bool follows_comparison = false;
    while (*at) {
        size_t length = word_length(at, "_-.");
        if (length) {
            const char *word = text_slice(at, length);
            if (!is_known(word))
                return text_format("unknown variable \"%.80s\"; %s", word,
                                   cure_for(word, previous, follows_comparison));
            follows_comparison = text_equal(word, "contains") || text_equal(word, "starts_with");
            previous = word;
            at += length;
        } else if (*at == '"' || *at == '[') {
            at = after_literal(at);
        } else {
            follows_comparison |= strchr("<=>", *at++) != NULL;
        }
    }
    return NULL;
}

const char *gateway_condition_problem(const char *condition) {
    const char *problem = level_problem(condition);
    return problem ? problem : variable_problem(condition);
}
