#include "policy/parse/gateway_keys.h"

#include "base/number.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <strings.h>

static void leave_to_gateway(struct reader *reader, const struct node *node) {
    reader_unmapped(reader, node, text_format("%s: only a gateway enforces this", node->key->text));
}

void read_gateway_map(struct reader *reader, const struct key *key, const struct node *node) {
    read_map(reader, key, node);
    leave_to_gateway(reader, node);
}

void read_approval_timeout(struct reader *reader, const struct key *key, const struct node *node) {
    read_positive_count(reader, key, node);
    leave_to_gateway(reader, node);
}

static bool is_uuid(const char *text) {
    size_t digits = 0;
    for (; isxdigit((unsigned char)*text) || *text == '-'; text++) digits += *text != '-';
    return !*text && digits == 32;
}

void read_scope(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    if (!reader_expect(reader, node, NODE_SCALAR) || text_equal(node->text, "global")) return;
    const char *agent = text_after(node->text, "agent:");
    if (fnmatch("@(org|team|tool):?*", node->text, FNM_EXTMATCH) != 0 && !(agent && is_uuid(agent)))
        reader_error(reader, node, "expected global, org:ID, team:ID, agent:UUID or tool:NAME");
    reader_unmapped(reader, node,
                    text_format("scope %s: the document applies to every run that loads it", node->text));
}

static void read_condition(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    read_text(reader, &(struct key){.required = true}, node);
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
        {"limit_per_hour", .read = read_count},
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

/* By form alone, so that a policy does not depend on the host's time zone data. */
static void read_timezone(struct reader *reader, const struct key *key, const struct node *node) {
    static const char form[] =
        "@(@(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Brazil|Canada|Chile|Etc|"
        "Europe|Indian|Mexico|Pacific|US)/[A-Z]*([-+_/A-Za-z0-9])|[A-Z]+([-+A-Za-z0-9]))";
    (void)key;
    if (reader_expect(reader, node, NODE_SCALAR) &&
        (strlen(node->text) > 40 || fnmatch(form, node->text, FNM_EXTMATCH) != 0))
        reader_error(reader, node, "expected an IANA time zone, such as UTC or Asia/Taipei");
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

/* 0 unless the node is a number above zero. */
static double amount_of(const struct node *node) {
    char *end = NULL;
    double amount = node && node->text ? strtod(node->text, &end) : 0;
    return end && !*end && isfinite(amount) && amount > 0 ? amount : 0;
}

static void read_amount(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    if (amount_of(node) <= 0) reader_error(reader, node, "expected an amount above zero, such as 20 or 4.50");
}

static void read_window(struct reader *reader, const struct key *key, const struct node *node) {
    uint64_t seconds = 0;
    (void)key;
    if (!node->text || !number_parse_duration(node->text, &seconds) || !seconds)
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
        if (amount_of(monthly) > 0 && amount_of(monthly) < amount_of(daily))
            reader_error(reader, monthly, "the monthly limit must be at least the daily one");
    }
}

/* The gateway compiles these. Here only faults that every dialect shares are caught. */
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
    (void)key;
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children)
        if (reader_expect(reader, *entry, NODE_SCALAR) && !is_balanced((*entry)->text))
            reader_error(reader, *entry,
                         "not a regular expression; check its brackets, escapes and first character");
}

static const char *const credential_actions[] = {"redact_only", "block", "alert_only", "alert_and_redact",
                                                 NULL};
const struct key data_keys[] = {
    {"sensitive_patterns", .read = read_patterns},
    {"credential_action", read_choice, .choices = credential_actions},
    {"locale_packs", .read = read_texts},
    {0},
};

const struct key approval_keys[] = {
    {"timeout_seconds", .read = read_count},
    {"escalation_role", .read = read_text},
    {0},
};
