#include "policy/parse/gateway_keys.h"

#include "base/number.h"
#include "policy/parse/gateway_condition.h"
#include "policy/parse/gateway_pattern.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <strings.h>

static void leave_to_gateway(struct reader *reader, const struct node *node) {
    reader_unmapped(reader, node, text_format("%s: only a gateway enforces this", node->key->text));
}

/* For a value that a gateway refuses to load, but on which no run depends. `problem` may be NULL. */
static void gateway_refuses(struct reader *reader, const struct node *node, const char *problem) {
    if (problem)
        diagnose_gateway_error(reader->found, &node->origin, text_format("%s: %s", node_path(node), problem));
}

/* As YAML spells numbers, with 0x, 0o, 0b and .inf. NAN for anything else. */
static double number_of(const struct node *node) {
    if (!node || !node->text) return NAN;
    const char *text = node->text + (*node->text == '+');
    char *end = NULL;
    if (strcasecmp(text, ".inf") == 0) return INFINITY;
    int base = text_after(text, "0o") ? 8 : text_after(text, "0b") ? 2 : 0;
    double number = base && isdigit((unsigned char)text[2]) ? (double)strtoull(text + 2, &end, base)
                                                            : strtod(node->text, &end);
    return end > node->text && !*end && isfinite(number) ? number : NAN;
}

static bool is_hexadecimal(const char *text) {
    const char *digits = text_after(text + (*text == '+'), "0x");
    return digits && !digits[strspn(digits, "0123456789abcdefABCDEF")];
}

/* YAML takes these for text. */
static void check_spelling(struct reader *reader, const struct node *node) {
    const char *digits = node->text + (*node->text == '+');
    bool padded = digits[0] == '0' && digits[1] && !digits[strspn(digits, "0123456789")];
    if (node->quoted || padded || (strpbrk(digits, "xX") && !is_hexadecimal(digits)))
        gateway_refuses(reader, node, "write a plain number, with no quotes and no leading zero");
}

static void check_count(struct reader *reader, const struct node *node, unsigned minimum) {
    if (!reader_expect(reader, node, NODE_SCALAR)) return;
    double count = number_of(node);
    if (count >= minimum && count <= UINT32_MAX &&
        (is_hexadecimal(node->text) || !strpbrk(node->text, "-.eE")))
        check_spelling(reader, node);
    else
        reader_error(reader, node, "expected a whole number from %u to 4294967295", minimum);
}

static void read_gateway_count(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    check_count(reader, node, 0);
}

/* Under `spec`, and only there, a gateway does not take a boolean or a number for text. */
static void read_gateway_text(struct reader *reader, const struct key *key, const struct node *node) {
    read_text(reader, key, node);
    if (node->kind != NODE_SCALAR || node->quoted) return;
    bool is_boolean = strcasecmp(node->text, "true") == 0 || strcasecmp(node->text, "false") == 0;
    if ((is_boolean || !isnan(number_of(node))) && text_after(node_path(node), "spec."))
        gateway_refuses(reader, node, "expected text; put it in quotes");
}

static void read_gateway_texts(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children) read_gateway_text(reader, key, *entry);
}

void read_gateway_map(struct reader *reader, const struct key *key, const struct node *node) {
    read_map(reader, key, node);
    leave_to_gateway(reader, node);
}

void read_approval_timeout(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    check_count(reader, node, 1);
    leave_to_gateway(reader, node);
}

static bool has_uuid_digits(const char *text) {
    size_t digits = 0;
    for (; isxdigit((unsigned char)*text) || *text == '-'; text++) digits += *text != '-';
    return !*text && digits == 32;
}

static bool is_grouped(const char *uuid) {
    return strlen(uuid) == 36 && uuid[8] == '-' && uuid[13] == '-' && uuid[18] == '-' && uuid[23] == '-';
}

static void check_agent(struct reader *reader, const struct node *node, const char *id) {
    const char *uuid = text_after(id, "urn:uuid:");
    if (!uuid) uuid = *id == '{' && text_ends_with(id, "}") ? text_slice(id + 1, strlen(id) - 2) : id;
    if (!has_uuid_digits(uuid))
        reader_error(reader, node, "expected agent:UUID, with 32 hexadecimal digits");
    else if (strlen(id) != 32 && !is_grouped(uuid))
        gateway_refuses(reader, node, "group the UUID's digits as 8-4-4-4-12");
}

void read_scope(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    if (!reader_expect(reader, node, NODE_SCALAR) || text_equal(node->text, "global")) return;
    const char *agent = text_after(node->text, "agent:");
    if (agent)
        check_agent(reader, node, agent);
    else if (fnmatch("@(org|team|tool):?*", node->text, FNM_EXTMATCH) != 0)
        reader_error(reader, node, "expected global, org:ID, team:ID, agent:UUID or tool:NAME");
    reader_unmapped(reader, node,
                    text_format("scope %s: the document applies to every run that loads it", node->text));
}

static void read_condition(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    read_gateway_text(reader, &(struct key){.required = true}, node);
    if (node->kind == NODE_SCALAR) gateway_refuses(reader, node, gateway_condition_problem(node->text));
}

static struct tool_rule tool_rule_of(const struct node *tool) {
    const struct node *allow = node_member(tool, "allow");
    bool allowed = allow && allow->text && strcasecmp(allow->text, "true") == 0;
    enum permission if_allowed =
        node_member(tool, "requires_approval_if") ? PERMISSION_ASK : PERMISSION_ALLOW;
    return (struct tool_rule){tool->key->text, allowed ? if_allowed : PERMISSION_DENY,
                              allowed &&
                                  (node_member(tool, "limit_per_hour") || node_member(tool, "capabilities")),
                              tool->key->origin};
}

void read_tools(struct reader *reader, const struct key *key, const struct node *node) {
    static const char *const domains_or_none[] = {DOMAINS(AS_TOKEN) "none", NULL};
    static const struct key tool_keys[] = {
        {"allow", .read = read_bool},
        {"limit_per_hour", .read = read_gateway_count},
        {"requires_approval_if", .read = read_condition},
        {"capabilities", read_texts, .choices = domains_or_none},
        {0},
    };
    (void)key;
    if (!reader_expect(reader, node, NODE_MAP)) return;
    size_t denied = 0;
    EACH (tool, &node->children) {
        if ((*tool)->kind != NODE_NULL) reader_members(reader, tool_keys, *tool);
        const struct tool_rule rule = tool_rule_of(*tool);
        PUSH(&reader->document->tool_rules, rule);
        denied += rule.permission == PERMISSION_DENY;
    }
    reader_unmapped(reader, node,
                    text_format(UNMAPPED_TOOLS "%zu listed, %zu denied; only a gateway enforces this",
                                node->children.count, denied));
}

/* The names outside the regions are a closed set. A region's cities change, and are not checked. */
static bool may_be_a_zone(const char *name) {
    static const char fixed[] =
        "@(?(Etc/)@(GMT?(0|[-+]0)|Greenwich|UCT|UTC|Universal|Zulu)|Etc/GMT@([-+]@([1-9]|1[0-2])|-1[34])|"
        "[CEMW]ET|[EHM]ST|CST6CDT|EST5EDT|MST7MDT|PST8PDT|Cuba|Egypt|Eire|GB|GB-Eire|Hongkong|Iceland|Iran|"
        "Israel|Jamaica|Japan|Kwajalein|Libya|NZ|NZ-CHAT|Navajo|PRC|Poland|Portugal|ROC|ROK|Singapore|Turkey|"
        "W-SU)";
    return (strchr(name, '/') && !text_after(name, "Etc/")) || fnmatch(fixed, name, FNM_EXTMATCH) == 0;
}

/* By form alone, so that a policy does not depend on the host's time zone data. */
static void read_timezone(struct reader *reader, const struct key *key, const struct node *node) {
    static const char form[] =
        "@(@(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Brazil|Canada|Chile|Etc|"
        "Europe|Indian|Mexico|Pacific|US)/[A-Z]*([-+_/A-Za-z0-9])|[A-Z]+([-+A-Za-z0-9]))";
    static const char problem[] = "expected an IANA time zone, such as UTC or Asia/Taipei";
    (void)key;
    if (!reader_expect(reader, node, NODE_SCALAR)) return;
    if (strlen(node->text) > 40 || fnmatch(form, node->text, FNM_EXTMATCH) != 0)
        reader_error(reader, node, "%s", problem);
    else if (!may_be_a_zone(node->text))
        gateway_refuses(reader, node, problem);
}

static bool is_clock(const struct node *node) {
    return node && node->text && fnmatch("@([01][0-9]|2[0-3]):[0-5][0-9]", node->text, FNM_EXTMATCH) == 0;
}

static void read_clock(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    if (!is_clock(node)) reader_error(reader, node, "expected a time as HH:MM, such as \"09:00\"");
}

static void read_active_hours(struct reader *reader, const struct key *key, const struct node *node) {
    read_map(reader, key, node);
    const struct node *start = node_member(node, "start"), *end = node_member(node, "end");
    if (is_clock(start) && is_clock(end) && strcmp(start->text, end->text) >= 0)
        reader_error(reader, end, "the end must be later than the start");
}

static const struct key active_hours_keys[] = {
    {"start", read_clock, .required = true},
    {"end", read_clock, .required = true},
    {"timezone", read_timezone, .required = true},
    {0},
};
const struct key schedule_keys[] = {{"active_hours", read_active_hours, .members = active_hours_keys}, {0}};

static void read_amount(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    if (number_of(node) > 0)
        check_spelling(reader, node);
    else
        reader_error(reader, node, "expected an amount above zero, such as 20 or 4.50");
}

/* Numbers with the units of Rust's humantime crate, as in "1h 30min" or "1.5 days". */
static bool is_window(const char *at) {
    /* clang-format off */
    static const char *const units[] = {
        "ns", "nsec", "nanos", "us", "µs", "usec", "ms", "msec", "millis", "s", "sec", "secs", "second", "seconds",
        "m", "min", "mins", "minute", "minutes", "h", "hr", "hrs", "hour", "hours", "d", "day", "days",
        "w", "wk", "wks", "week", "weeks", "M", "month", "months", "y", "yr", "yrs", "year", "years", NULL};
    /* clang-format on */
    bool above_zero = false;
    while (*(at += strspn(at, " "))) {
        size_t whole = strspn(at, "0123456789"),
               fraction = at[whole] == '.' ? strspn(at + whole + 1, "0123456789") : 0,
               length = whole + (fraction ? fraction + 1 : 0);
        double count = strtod(text_slice(at, length), NULL);
        at += length + strspn(at + length, " ");
        const char *unit = text_slice(at, strcspn(at, " 0123456789"));
        if (!whole || count > (double)INT64_MAX || words_find(units, unit) < 0) return false;
        above_zero |= count > 0;
        at += strlen(unit);
    }
    return above_zero;
}

static void read_window(struct reader *reader, const struct key *key, const struct node *node) {
    uint64_t seconds = 0;
    (void)key;
    if (node->text && number_parse(node->text, INT64_MAX, &seconds) && seconds)
        gateway_refuses(reader, node, "add a unit, as in 90s or 1h30m");
    else if (!node->text || !is_window(node->text))
        reader_error(reader, node, "expected a time above zero, such as 1h30m");
}

static const char *const exceed_actions[] = {"deny", "suspend", NULL};
const struct key budget_keys[] = {
    {"daily_limit_usd", .read = read_amount},
    {"monthly_limit_usd", .read = read_amount},
    {"team_daily_limit_usd", .read = read_amount},
    {"team_monthly_limit_usd", .read = read_amount},
    {"org_daily_limit_usd", .read = read_amount},
    {"org_monthly_limit_usd", .read = read_amount},
    {"timezone", .read = read_timezone},
    {"action_on_exceed", read_choice, .choices = exceed_actions},
    {"window", .read = read_window},
    {0},
};

void read_budget(struct reader *reader, const struct key *key, const struct node *node) {
    static const char *const owners[] = {"", "team_", "org_"};
    read_gateway_map(reader, key, node);
    for (size_t i = 0; i < COUNT(owners); i++) {
        const struct node *monthly = node_member(node, text_format("%smonthly_limit_usd", owners[i]));
        const struct node *daily = node_member(node, text_format("%sdaily_limit_usd", owners[i]));
        if (number_of(monthly) > 0 && number_of(monthly) < number_of(daily))
            reader_error(reader, monthly, "the monthly limit must be at least the daily one");
    }
}

/* The gateway compiles these. These are the faults that every dialect shares. */
static bool is_balanced(const char *pattern) {
    int groups = 0;
    const char *class = NULL;
    if (*pattern && strchr("*+?", *pattern)) return false;
    for (const char *at = pattern; *at && groups >= 0; at++) {
        if (*at == '\\') {
            if (!*++at) return false;
        } else if (class) {
            if (*at == ']' && at > class) class = NULL;
        } else if (*at == '[') {
            class = at + (at[1] == '^' ? 2 : 1);
        } else {
            groups += (*at == '(') - (*at == ')');
        }
    }
    return !groups && !class;
}

static void read_patterns(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children) {
        read_gateway_text(reader, key, *entry);
        if ((*entry)->kind != NODE_SCALAR) continue;
        if (is_balanced((*entry)->text))
            gateway_refuses(reader, *entry, gateway_pattern_problem((*entry)->text));
        else
            reader_error(reader, *entry,
                         "not a regular expression; check its brackets, escapes and first character");
    }
}

static const char *const credential_actions[] = {"redact_only", "block", "alert_only", "alert_and_redact",
                                                 NULL};
const struct key data_keys[] = {
    {"sensitive_patterns", .read = read_patterns},
    {"credential_action", read_choice, .choices = credential_actions},
    {"locale_packs", .read = read_gateway_texts},
    {0},
};

const struct key approval_keys[] = {
    {"timeout_seconds", .read = read_gateway_count},
    {"escalation_role", .read = read_gateway_text},
    {0},
};
