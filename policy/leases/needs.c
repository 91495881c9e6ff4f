#include "policy/leases/needs.h"

#include "policy/leases/lease.h"
#include "policy/rules.h"

static void add_rule(needs *all, enum domain domain, const struct rule *rule) {
    PUSH(all, (struct need){domain, NEED_SELECTOR, rule->text, .rule = *rule});
}

static void add_name(needs *all, enum domain domain, const char *name) {
    add_rule(all, domain, &(struct rule){.text = name});
}

static bool is_granted_for_reading(const struct leases *leases, const char *path) {
    EACH (tier, &leases->tiers)
        if (rules_holding(&(*tier)->lists[LIST_READ].rules, path)) return true;
    return false;
}

/* Writing includes reading, so a path that is readable only for that reason needs only the one lease. */
static void add_files(needs *all, const struct spec *spec) {
    const struct file_spec *files = &spec->files;
    EACH (rule, &files->read)
        if (!rules_holding(&files->write, rule->text) || is_granted_for_reading(spec->leases, rule->text))
            add_rule(all, DOMAIN_READ, rule);
    EACH (rule, &files->write) add_rule(all, DOMAIN_WRITE, rule);
}

static bool requires_broker(const struct document *effective) {
    const struct setting *posture = &effective->settings[SETTING_EGRESS_BROKER];
    return posture->stated && posture->value == BROKER_REQUIRED;
}

static void add_resolution(needs *all, struct need need, const struct document *effective) {
    need.domain = DOMAIN_NAMES;
    need.only_if_leased = !requires_broker(effective);
    PUSH(all, need);
}

needs needs_of_hosts(const rules *hosts, const struct document *effective) {
    needs all = {0};
    EACH (rule, hosts) add_rule(&all, DOMAIN_EGRESS, rule);
    EACH (rule, hosts)
        if (rule->host->kind != HOST_RANGE)
            add_resolution(&all, (struct need){.what = rule->text, .rule = *rule}, effective);
    return all;
}

static struct rule rule_of_destination(const char *text) {
    struct host_pattern host = {0};
    host_pattern_parse(text, &host);
    return rule_of_host(host, (struct origin){0});
}

static void add_port(needs *all, const char *kind, unsigned port) {
    PUSH(all, (struct need){DOMAIN_EGRESS, NEED_LOOPBACK, text_format("the %s port %u", kind, port),
                            .rule = rule_of_destination(text_format("localhost:%u", port))});
}

static void add_unscoped(needs *all, enum need_kind kind, const char *what,
                         const struct document *effective) {
    const struct need need = {DOMAIN_EGRESS, kind, .what = what};
    PUSH(all, need);
    add_resolution(all, need, effective);
}

needs needs_of_network(const struct spec *spec, const struct document *effective) {
    const struct network_spec *network = &spec->network;
    needs all = {0};
    if (network->mode == NETWORK_SHARED) add_unscoped(&all, NEED_WHOLE, "the host's own network", effective);
    if (network->mode == NETWORK_DELEGATED)
        add_unscoped(&all, NEED_WHOLE, "whatever the proxy of --proxy allows", effective);
    if (network->mode == NETWORK_SHARED || network->mode == NETWORK_DELEGATED) return all;
    if (network->allowed.count) all = needs_of_hosts(&effective->lists[LIST_HOSTS].rules, effective);
    if (network->asks) add_unscoped(&all, NEED_ANY, "--ask", effective);
    EACH (port, &network->host_ports) add_port(&all, "host", *port);
    EACH (port, &network->published) add_port(&all, "published", port->outside);
    /* A pin could lead a leased name anywhere. */
    if (network->pins.count)
        EACH (pin, &effective->lists[LIST_PINS].rules)
            PUSH(&all, (struct need){DOMAIN_EGRESS, NEED_SELECTOR,
                                     text_format("the pin of %s to %s", pin->text, pin->value),
                                     rule_of_destination(pin->value), .pin = pin});
    return all;
}

static void add_syscalls(needs *all, const struct spec *spec) {
    EACH (name, &spec->syscalls_allowed)
        if (!strings_contain(&spec->syscalls_denied, *name)) add_name(all, DOMAIN_SYSCALL, *name);
    if (!spec_requirement(spec, CONTROL_SYSCALLS_ALLOW))
        PUSH(all, (struct need){DOMAIN_SYSCALL, NEED_WHOLE,
                                "the built-in list of system calls, which holds without syscalls.allow",
                                .only_if_leased = true});
}

static bool is_built_in(const struct rule *rule) {
    return rule && rule->origin.author == BY_PROFILE && text_after(rule->origin.source, "profile ");
}

static bool is_passed_by_built_in(const struct leases *leases, const struct rule *variable) {
    EACH (tier, &leases->tiers)
        if (is_built_in(rules_find(&(*tier)->lists[LIST_ENV].rules, variable->text))) return true;
    return false;
}

strings needs_passed_variables(const struct spec *spec, const struct document *effective) {
    strings names = {0};
    EACH (name, &spec->delegated) {
        const struct rule variable = {.text = *name};
        const struct rule *set = rules_find(&effective->lists[LIST_ENV_SET].rules, *name),
                          *allowed =
                              rules_covering(&effective->lists[LIST_ENV].rules, ENTRY_VARIABLE, &variable);
        if (set ? !is_built_in(set)
                : allowed && !is_built_in(allowed) && !is_passed_by_built_in(spec->leases, &variable))
            PUSH(&names, *name);
    }
    return names;
}

bool needs_login(const struct spec *spec) { return spec->files.tool && spec->files.tool->login.files.count; }

static void add_credentials(needs *all, const struct spec *spec, const struct document *effective) {
    const strings passed = needs_passed_variables(spec, effective);
    EACH (name, &spec->brokered) add_name(all, DOMAIN_CREDENTIAL, *name);
    EACH (name, &passed) add_name(all, DOMAIN_CREDENTIAL, *name);
    if (needs_login(spec))
        PUSH(all,
             (struct need){DOMAIN_CREDENTIAL, NEED_SELECTOR,
                           text_format("%s's login", spec->files.tool->name), .rule.text = LOGIN_SELECTOR});
}

needs needs_of_spec(const struct spec *spec, const struct document *effective) {
    const needs network = needs_of_network(spec, effective);
    needs all = {0};
    add_files(&all, spec);
    EACH (need, &network) PUSH(&all, *need);
    add_syscalls(&all, spec);
    EACH (rule, &spec->files.sockets) add_rule(&all, DOMAIN_IPC, rule);
    add_credentials(&all, spec, effective);
    EACH (requirement, &spec->requirements)
        if (control_info[requirement->control].domain == DOMAIN_RESOURCE)
            PUSH(&all,
                 (struct need){DOMAIN_RESOURCE, NEED_WHOLE, .what = control_info[requirement->control].name});
    return all;
}
