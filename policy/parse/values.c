#include "policy/parse/values.h"

#include "base/number.h"
#include "base/path.h"
#include "policy/compose/variables.h"
#include "policy/parse/request_rule.h"

#include <ctype.h>
#include <limits.h>

#define SYSCALL(name, number) name,
static const char *const syscall_names[] = {
#include "syscall_table.inc"
    NULL};

/* YAML has three spellings of each. */
static const char *plain_boolean(const char *text) {
    if (text_equal(text, "True") || text_equal(text, "TRUE")) return "true";
    return text_equal(text, "False") || text_equal(text, "FALSE") ? "false" : text;
}

const char *value_parse_choice(const char *const *choices, const char *text, int *out) {
    *out = words_find(choices, plain_boolean(text));
    if (*out >= 0) return NULL;
    /* Between two opposites, the nearer spelling may well be the wrong one. */
    if (choices[1] && !choices[2])
        return text_format("unknown value \"%.80s\"; write %s or %s", text, choices[0], choices[1]);
    return text_format("unknown value \"%.80s\"; did you mean \"%s\"? (one of %s)", text,
                       words_nearest(choices, text), words_join(choices));
}

static bool holds_a_variable(const char *path) {
    const char *rest = NULL;
    for (const char *at = path; (at = strstr(at, "/$")); at++)
        if (variable_split(at + 1, &rest) != VARIABLE_NONE) return true;
    return strstr(path, "${");
}

static const char *parse_path(enum list_id id, const char *text, struct rule *out) {
    const char *rest = NULL;
    enum variable variable = variable_split(text, &rest);
    if (strlen(text) >= PATH_MAX) return "a path has fewer than 4096 bytes";
    if (variable == VARIABLE_NONE && *text == '$')
        return text_format("unknown variable in \"%.80s\"; a path can start with %s", text,
                           words_join(variable_tokens));
    if (variable == VARIABLE_NONE && *text != '/')
        return text_format("\"%.80s\" is not absolute; start it with /, ~/ or ${WORKDIR}/", text);
    if (variable > VARIABLE_PROJECT && *rest)
        return text_format("%s stands for several paths, so nothing can follow it",
                           variable_tokens[variable]);
    if (holds_a_variable(rest)) return "a variable can only start a path";
    if (path_has_dotdot(rest)) return "a path cannot hold \"..\"; write where it leads";
    if (id == LIST_SECRET_FILES && strchr(rest, '*')) return "a secret's file is no pattern; name the file";
    const char *problem = list_takes_patterns(id) ? pattern_problem(rest) : NULL;
    if (problem) return problem;
    const char *clean = path_clean(rest);
    if (variable != VARIABLE_NONE)
        clean = text_format("%s%s", variable_tokens[variable], clean[1] ? clean : "");
    out->text = clean;
    return NULL;
}

/* A URL is left out of the message, since it may hold a token. A denial is not narrowed to a port that the
 * URL only implies. */
static const char *parse_host(enum list_id id, const char *text, struct rule *out) {
    struct host_pattern *host = NEW(struct host_pattern);
    const char *problem = host_pattern_parse(text, host);
    const char *entry = problem ? host_pattern_of_url(text, id != LIST_HOSTS_DENY) : NULL;
    if (entry) return text_format("give the host, and not a URL: write \"%s\"", entry);
    if (problem)
        return strchr(text, '@') || strstr(text, "://") ? problem
                                                        : text_format("\"%.80s\": %s", text, problem);
    out->host = host;
    out->text = host_pattern_text(host);
    return NULL;
}

static const char *parse_pin(const char *text, struct rule *out) {
    struct host_pattern name, address;
    if (host_pattern_parse(text, &name) || name.kind != HOST_NAME || name.port)
        return text_format("\"%.80s\" is not a host name; pin one name, as in db.internal", text);
    if (!out->value || host_pattern_parse(out->value, &address) || address.prefix != 128 || address.port)
        return "a pin needs one IPv4 or IPv6 address, as in 10.20.0.7";
    out->text = name.name;
    out->value = host_pattern_text(&address);
    return NULL;
}

static bool is_port(const char *text, uint64_t *out) { return number_parse(text, UINT16_MAX, out) && *out; }

static const char *parse_ports(const char *text, bool pair, struct rule *out) {
    const char *colon = pair ? strchr(text, ':') : NULL;
    uint64_t outer = 0, inner = 0;
    if (!is_port(colon ? text_slice(text, (size_t)(colon - text)) : text, &outer) ||
        !is_port(colon ? colon + 1 : text, &inner))
        return text_format("\"%.80s\" is not a port; write %sa number from 1 to 65535", text,
                           pair ? "HOSTPORT:PORT, or " : "");
    out->text = text_format("%u", (unsigned)inner);
    if (pair) out->text = text_format("%u:%s", (unsigned)outer, out->text);
    return NULL;
}

/* The text is left out of the message: a mistyped entry often holds the secret itself. */
static const char *check_variable(const char *name, bool pattern) {
    const char *end = name;
    while (isalnum((unsigned char)*end) || (*end && strchr("_.-", *end))) end++;
    if (!*end ? end > name : pattern && text_equal(end, "*")) return NULL;
    return pattern ? "give a variable's name, or a prefix that ends in *; values belong under environment.set"
                   : "a variable's name holds letters, digits and _";
}

static const char *parse_credential(const char *text, struct rule *out) {
    const char *at = strchr(text, '@');
    if (!at) return "write NAME@HOST or NAME@HOST:PORT";
    out->variable = text_slice(text, (size_t)(at - text));
    const char *problem = check_variable(out->variable, false);
    if (!problem) problem = parse_host(LIST_BROKERED, at + 1, out);
    if (!problem) out->text = text_format("%s@%s", out->variable, out->text);
    return problem;
}

static const char *check_capability(const char *text) {
    const char *name = text_after(text, "mcp_tool:");
    if (!name) name = text_after(text, "model:");
    if (name) return *name ? NULL : text_format("\"%s\" needs a name after the colon", text);
    int index = 0;
    return value_parse_choice(capability_tokens, text, &index);
}

static const char *check_syscall(const char *text) {
    if (words_find(syscall_names, text) >= 0) return NULL;
    return text_format("unknown system call \"%.80s\"; did you mean \"%s\"?", text,
                       words_nearest(syscall_names, text));
}

const char *value_parse_entry(enum list_id id, const char *text, struct rule *out) {
    int index = 0;
    out->text = text = text_trim(text);
    if (!*text) return "this entry is blank; fill it in or remove it";
    switch (list_info[id].entry) {
    case ENTRY_PATH: return parse_path(id, text, out);
    case ENTRY_HOST: return parse_host(id, text, out);
    case ENTRY_HTTP: return request_rule_parse_http(text, out);
    case ENTRY_GIT: return request_rule_parse_git(text, out);
    case ENTRY_PIN: return parse_pin(text, out);
    case ENTRY_PORT: return parse_ports(text, false, out);
    case ENTRY_PORT_PAIR: return parse_ports(text, true, out);
    case ENTRY_VARIABLE: return check_variable(text, true);
    case ENTRY_ASSIGNMENT: return check_variable(text, false);
    case ENTRY_CREDENTIAL: return parse_credential(text, out);
    case ENTRY_SYSCALL: return check_syscall(text);
    case ENTRY_CAPABILITY: return check_capability(text);
    case ENTRY_BOUNDARY: return value_parse_choice(boundary_tokens, text, &index);
    case ENTRY_DOMAIN: return value_parse_choice(domain_tokens, text, &index);
    case ENTRY_TEXT: break;
    }
    return NULL;
}

static const char *unless_positive(bool parsed, const uint64_t *value, const char *text,
                                   const char *expected) {
    return parsed && *value ? NULL : text_format("\"%.80s\" is not %s", text, expected);
}

const char *value_parse_setting(enum setting_id id, const char *text, uint64_t *out) {
    switch (setting_info[id].unit) {
    case UNIT_COUNT:
        return unless_positive(number_parse(text, UINT32_MAX, out), out, text,
                               "a whole number from 1 to 4294967295");
    case UNIT_BYTES:
        return unless_positive(number_parse_size(text, out), out, text,
                               "a size above zero, such as 4096, 512M or 2GiB");
    case UNIT_SECONDS:
        return unless_positive(number_parse_duration(text, out), out, text,
                               "a time above zero in whole seconds, such as 90s, 10m or 1h30m");
    case UNIT_MILLI:
        return unless_positive(number_parse_milli(text, out), out, text,
                               "a number above zero with up to three decimals, such as 2 or 0.5");
    case UNIT_CHOICE: break;
    }
    int index = 0;
    const char *problem = value_parse_choice(setting_info[id].choices, text, &index);
    *out = (uint64_t)index;
    return problem;
}
