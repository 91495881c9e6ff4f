#include "policy/lower/network.h"

#include "policy/compose/git_hosts.h"
#include "policy/net/egress.h"

static void require_denials(const struct lowering *lowering) {
    if (!restricts(lowering, "network_outbound"))
        require_rules(lowering, CONTROL_HOSTS_DENY, "deny", rules_of(lowering, LIST_HOSTS_DENY));
    for (enum setting_id id = SETTING_CONCURRENT; id <= SETTING_CONNECT_RATE; id++)
        require_limit(lowering, CONTROL_EGRESS_CEILING, id);
}

static const char *action_of(const struct request_rule *rule) {
    return rule->kind == RULE_HTTP ? "" : rule->branches.count ? "git push " : "git fetch ";
}

/* Each tier has to allow a request, so a selector names its tier if there are several. */
static struct requirement *require_request_rules(const struct lowering *lowering) {
    struct requirement *requirement = require(lowering, CONTROL_REQUEST_RULES, true);
    requirement->scope = SCOPE_SELECTORS;
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
        EACH (rule, rules_of(lowering, id))
            PUSH(&requirement->selectors, text_format("permit-only:%s%s%s", action_of(rule->request),
                                                      rule->text, rule_tier_text(lowering->effective, rule)));
    return requirement;
}

static void require_grants(const struct lowering *lowering) {
    const struct network_spec *network = &lowering->spec->network;
    bool stated = restricts(lowering, "network_outbound") || state_of(lowering, LIST_HOSTS) != STATE_ABSENT;
    if (network->asks && !network->allowed.count) {
        require(lowering, CONTROL_HOSTS, true);
        require(lowering, CONTROL_NAMES, true);
    }
    if (network->allowed.count || network->asks) {
        require_rules(lowering, CONTROL_HOSTS, "permit-only", rules_of(lowering, LIST_HOSTS));
        require_rules(lowering, CONTROL_NAMES, "permit-only", rules_of(lowering, LIST_HOSTS));
        require_rules(lowering, CONTROL_PINS, "pin", rules_of(lowering, LIST_PINS));
    } else {
        require(lowering, CONTROL_NO_NETWORK, stated);
        require(lowering, CONTROL_NO_NAMES, stated);
    }
    if (network->rules.count) {
        const strings warnings = git_hosts_warnings(lowering->effective);
        require_request_rules(lowering);
        EACH (warning, &warnings) {
            notes_add(&lowering->spec->gaps, DOMAIN_EGRESS, "%s", *warning);
            PUSH(&lowering->spec->warnings, *warning);
        }
    }
    if (network->host_ports.count)
        require_rules(lowering, CONTROL_HOST_PORTS, "host-port", rules_of(lowering, LIST_HOST_PORTS));
    if (network->published.count)
        require_rules(lowering, CONTROL_PUBLISH, "publish", rules_of(lowering, LIST_PUBLISH));
}

static void check_ports(const struct network_spec *network, struct diagnostics *found) {
    EACH (port, &network->published) {
        if (network_has_host_port(network, port->inside))
            diagnose_error(found, NULL,
                           "port %u is both a host port and published, and inside it can be only one; drop "
                           "the other",
                           port->inside);
        /* The list is sorted. */
        if (port > network->published.items && port[-1].outside == port->outside)
            diagnose_error(found, NULL, "the host's port %u is published twice; write HOSTPORT:PORT for one",
                           port->outside);
    }
}

static void note_unused_pins(struct spec *spec) {
    EACH (pin, &spec->network.pins) {
        struct endpoint name;
        if (endpoint_parse(pin->name, strlen(pin->name), 0, &name) &&
            egress_rule_on_name(&spec->network, &name) == VERDICT_UNLISTED)
            notes_add(&spec->gaps, DOMAIN_NAMES, "%s is pinned, but not allowed; add --allow-host %s",
                      pin->name, pin->name);
    }
}

/* An entry for a loopback address is useful if names are allowed too, since it lets them resolve to that
 * address. */
static void note_loopback(struct spec *spec) {
    bool has_names = false;
    EACH (pattern, &spec->network.allowed) has_names |= pattern->kind != HOST_RANGE;
    EACH (pattern, &spec->network.allowed) {
        bool local = pattern->kind == HOST_RANGE
                         ? address_is_loopback(&pattern->address) && !has_names
                         : pattern->kind == HOST_NAME && (text_equal(pattern->name, "localhost") ||
                                                          text_ends_with(pattern->name, ".localhost"));
        if (local && !network_has_host_port(&spec->network, pattern->port))
            notes_add(&spec->gaps, DOMAIN_EGRESS,
                      "inside, %s is the job's own loopback; for the host's, use --host-port %s",
                      host_pattern_text(pattern), pattern->port ? text_format("%u", pattern->port) : "PORT");
    }
}

/* The host's network cannot be filtered, so any rule that would narrow it is an error. */
static void share_host_network(const struct lowering *lowering, struct diagnostics *found) {
    struct spec *spec = lowering->spec;
    const char *narrowing = spec->network.denied.count               ? "network.denylist"
                            : spec->network.pins.count               ? "network.hosts"
                            : restricts(lowering, "network_inbound") ? "the denial of network_inbound"
                                                                     : NULL;
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++)
        if (spec->network.ceilings[ceiling]) narrowing = "network.ceilings";
    if (spec->network.rules.count)
        narrowing = text_format("the request rules of %s", spec->network.rules.items[0].origin);
    if (narrowing)
        diagnose_error(found, NULL,
                       "--no-proxy with an allowlist of \"*\" shares the host's network, where %s cannot "
                       "hold; drop --no-proxy",
                       narrowing);
    if (spec->network.published.count)
        notes_add(&spec->gaps, DOMAIN_EGRESS, "network.publish: the job's ports are the host's already");
    spec->network = (struct network_spec){.mode = NETWORK_SHARED};
    spec->requested[DOMAIN_EGRESS] = spec->requested[DOMAIN_NAMES] = REQUEST_STATED;
}

static void go_without_proxy(const struct lowering *lowering, bool broker_required,
                             struct diagnostics *found) {
    struct spec *spec = lowering->spec;
    if (broker_required)
        diagnose_error(found, &lowering->effective->settings[SETTING_EGRESS_BROKER].origin,
                       "egress.posture is broker_required; drop --no-proxy");
    if (network_allows_everything(&spec->network)) {
        share_host_network(lowering, found);
        return;
    }
    if (network_grants_anything(&spec->network))
        notes_add(&spec->gaps, DOMAIN_EGRESS, "--no-proxy leaves no network, whatever is granted");
    spec->network = (struct network_spec){.mode = NETWORK_CLOSED};
}

/* The origin of a rule in `tier` that limits egress, or NULL. */
static const struct origin *limits_egress(const struct document *tier) {
    for (enum setting_id id = SETTING_CONCURRENT; id <= SETTING_CONNECT_RATE; id++)
        if (tier->settings[id].stated) return &tier->settings[id].origin;
    if (tier->lists[LIST_HOSTS_DENY].rules.count) return &tier->lists[LIST_HOSTS_DENY].origin;
    return tier->lists[LIST_HOSTS].state != STATE_ABSENT ? &tier->lists[LIST_HOSTS].origin : NULL;
}

/* No backend can hold a rule at another's proxy, and allow_degraded would turn it into a plain allow. A
 * profile's rules only limit the profile's own grant, which has no effect here. */
static void delegate_request_rules(const struct lowering *lowering) {
    struct spec *spec = lowering->spec;
    const struct rule *of_profile = NULL;
    bool stated = false;
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT && spec->network.rules.count; id++)
        EACH (rule, rules_of(lowering, id)) {
            if (rule->origin.author == BY_PROFILE && text_after(rule->origin.source, "profile "))
                of_profile = rule;
            else
                stated = true;
        }
    spec->network.rules.count = 0;
    if (stated)
        require_request_rules(lowering)->posture = POSTURE_REQUIRED;
    else if (of_profile)
        PUSH(&spec->warnings,
             text_format("with --proxy, the %s neither allows its hosts nor keeps them read-only; "
                         "include it in that proxy's policy",
                         of_profile->origin.source));
}

/* Nothing shows that a standalone proxy enforces the same rules, so it cannot replace those of a tier that
 * flags may not override. */
static void use_standalone_proxy(const struct lowering *lowering, const struct policy *policy,
                                 struct diagnostics *found) {
    struct spec *spec = lowering->spec;
    const struct origin *forbidding = document_restricts(lowering->effective, "network_outbound");
    char text[ENDPOINT_TEXT_SIZE];
    rules only = {0};
    EACH (tier, &policy->mandated)
        if (limits_egress(*tier)) forbidding = limits_egress(*tier);
    if (forbidding)
        diagnose_error(
            found, NULL,
            "--proxy is forbidden by %s, whose network rules it would leave to another; drop --proxy",
            origin_text(forbidding));
    if (spec->invocation.no_proxy || spec->invocation.fail_on_denial)
        diagnose_error(found, NULL, "%s; drop one of them",
                       spec->invocation.no_proxy
                           ? "--proxy and --no-proxy contradict each other"
                           : "--fail-on-denial cannot see what the proxy of --proxy refuses");
    spec->network.mode = NETWORK_DELEGATED;
    spec->requested[DOMAIN_NAMES] = REQUEST_STATED;
    PUSH(&only, (struct rule){.text = text_format("%s", endpoint_text(&spec->invocation.proxy, text)),
                              .origin.author = BY_FLAG});
    require_rules(lowering, CONTROL_OTHER_PROXY, "permit-only", &only);
    delegate_request_rules(lowering);
    require_denials(lowering);
    if (spec->network.allowed.count || spec->network.host_ports.count)
        notes_add(&spec->gaps, DOMAIN_EGRESS,
                  "with --proxy, the hosts, pins and host ports are those of that proxy's policy, and not of "
                  "this one");
    if (spec->network.published.count)
        require_rules(lowering, CONTROL_PUBLISH, "publish", rules_of(lowering, LIST_PUBLISH));
}

void lower_network(const struct lowering *lowering, const struct policy *policy,
                   const struct host_env *host_env, struct diagnostics *found) {
    struct spec *spec = lowering->spec;
    struct network_spec *network = &spec->network;
    struct error err;
    bool broker_required = require_broker(lowering, CONTROL_EGRESS_BROKER, SETTING_EGRESS_BROKER);
    *network = network_of(lowering->effective);
    if (spec->invocation.proxy.port) {
        use_standalone_proxy(lowering, policy, found);
        return;
    }
    /* Only a proxy sees what it refuses, so --fail-on-denial gets one even if nothing is allowed. */
    if (spec->invocation.no_proxy)
        go_without_proxy(lowering, broker_required, found);
    else if (network_grants_anything(network) || broker_required || spec->invocation.fail_on_denial)
        network->mode = NETWORK_PROXIED;
    if (network->mode == NETWORK_SHARED) return;
    if ((network->allowed.count || network->asks) &&
        !upstream_proxies_read(host_env, &network->upstream_proxies, &err))
        diagnose_error(found, NULL, "%s", err.text);
    check_ports(network, found);
    note_unused_pins(spec);
    note_loopback(spec);
    require_grants(lowering);
    require_denials(lowering);
}
