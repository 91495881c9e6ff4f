#include "policy/parse/gateway_pattern.h"

#include "base/text.h"

#include <ctype.h>

/* What a step through the pattern found, if not one character whose code is known. */
enum { SOME_CHARACTER = -1, CHARACTER_SET = -2 };

struct scan {
    const char *at, *problem;
};

static bool take(struct scan *scan, const char *prefix) {
    const char *rest = text_after(scan->at, prefix);
    if (rest) scan->at = rest;
    return rest;
}

static void skip_past(struct scan *scan, char closer) {
    scan->at = strchrnul(scan->at, closer);
    if (*scan->at)
        scan->at++;
    else
        scan->problem = text_format("a closing %c is missing; add it", closer);
}

static long take_character(struct scan *scan) {
    uint32_t character = 0;
    size_t size = text_character(scan->at, &character);
    if (*scan->at) scan->at += size ? size : 1;
    return character;
}

static long take_escape(struct scan *scan) {
    long letter = take_character(scan);
    if (!letter || letter >= 0x80 ||
        (isalnum((int)letter) && !strchr("aftnrvxuUpPdDsSwWAzbB", (int)letter))) {
        scan->problem = letter >= '0' && letter <= '9' ? "backreferences are not supported; repeat the group"
                                                       : "it has an unknown escape; remove the backslash";
        return SOME_CHARACTER;
    }
    size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    bool is_property = letter == 'p' || letter == 'P';
    if ((digits || is_property || letter == 'b') && take(scan, "{"))
        skip_past(scan, '}');
    else if (digits && strspn(scan->at, "0123456789abcdefABCDEF") < digits)
        scan->problem = text_format("write %zu hexadecimal digits after \\%c", digits, (int)letter);
    else
        scan->at += digits + (is_property && *scan->at);
    if (strchr("pPdDsSwW", (int)letter)) return CHARACTER_SET;
    return isalpha((int)letter) ? SOME_CHARACTER : letter;
}

static long take_atom(struct scan *scan) {
    return take(scan, "\\") ? take_escape(scan) : take_character(scan);
}

static void take_class_item(struct scan *scan) {
    long first = take_atom(scan);
    if (scan->at[0] != '-' || scan->at[1] == ']' || scan->at[1] == '-') return;
    scan->at++;
    long last = take_atom(scan);
    if (first == CHARACTER_SET || last == CHARACTER_SET || (last >= 0 && last < first))
        scan->problem = "a range must go from one character up to another; write \\- for a hyphen";
}

/* ] and - stand for themselves at the start of a class. */
static void take_class_start(struct scan *scan) {
    take(scan, "^");
    if (!take(scan, "]")) scan->at += strspn(scan->at, "-");
}

static void take_class(struct scan *scan) {
    take_class_start(scan);
    for (size_t depth = 1; depth && !scan->problem;) {
        if (!*scan->at) {
            scan->problem = "a class is not closed; inside one, write \\[ for a bracket";
        } else if (take(scan, "[")) {
            take_class_start(scan);
            depth++;
        } else if (take(scan, "]")) {
            depth--;
        } else if (!take(scan, "--") && !take(scan, "&&") && !take(scan, "~~")) {
            take_class_item(scan);
        }
    }
}

static bool take_count(struct scan *scan, unsigned long *count) {
    scan->at += strspn(scan->at, " \t\n");
    size_t digits = strspn(scan->at, "0123456789");
    if (digits) *count = strtoul(scan->at, NULL, 10);
    scan->at += digits;
    scan->at += strspn(scan->at, " \t\n");
    return digits;
}

static void take_counts(struct scan *scan) {
    unsigned long least = 0, most = UINT32_MAX;
    bool counted = take_count(scan, &least);
    if (take(scan, ",")) take_count(scan, &most);
    if (!counted || least > most || !take(scan, "}"))
        scan->problem = "write a repetition as {2}, {2,} or {2,5}, and a brace as \\{";
}

/* What follows "(?". */
static void take_group_options(struct scan *scan) {
    size_t flags = strspn(scan->at, "imsRUux-");
    if (take(scan, "=") || take(scan, "!") || take(scan, "<=") || take(scan, "<!"))
        scan->problem = "look-ahead and look-behind are not supported; match the text itself, or use \\b";
    else if (take(scan, "<") || take(scan, "P<"))
        skip_past(scan, '>');
    else if (memchr(scan->at, 'x', flags))
        scan->at += strlen(scan->at);
    else if (scan->at[flags] == ':' || (flags && scan->at[flags] == ')'))
        scan->at += flags + 1;
    else
        scan->problem = "after (?, write a colon, <name>, or flags from imsRUux";
}

const char *gateway_pattern_problem(const char *pattern) {
    struct scan scan = {pattern, NULL};
    for (bool repeatable = false; *scan.at && !scan.problem;) {
        char first = *scan.at;
        if (!repeatable && strchr("*+?{", first))
            return text_format("%c has nothing to repeat; write \\%c for the character", first, first);
        if (take(&scan, "(?"))
            take_group_options(&scan);
        else if (take(&scan, "["))
            take_class(&scan);
        else if (take(&scan, "{"))
            take_counts(&scan);
        else
            take_atom(&scan);
        repeatable = first != '(' && first != '|';
    }
    return scan.problem;
}
