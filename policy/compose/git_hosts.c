#include "policy/compose/git_hosts.h"

#include "policy/net/network_spec.h"
#include "policy/rules.h"

enum { SSH_WAYS = 2 };

/* GitHub takes ssh on port 443 of ssh.HOST too. An address has no such name, and so gives port 22 twice. */
static struct host_pattern ssh_of(const struct host_pattern *git, int way) {
    struct host_pattern ssh = *git;
    bool by_name = way && git->kind == HOST_NAME;
    if (by_name) ssh.name = text_format("ssh.%s", git->name);
    ssh.port = by_name ? 0 : SSH_PORT;
    return ssh;
}

static bool meets(const struct host_pattern *a, const struct host_pattern *b) {
    return host_pattern_meet(a, b, &(struct host_pattern){0});
}

static bool is_named_by_user(const struct rule *entry) {
    return entry->origin.author != BY_PROFILE && !entry->implicit;
}

/* An entry that allows more than ssh stays, and a denial takes ssh out of it. */
static void close_ssh(struct document *tier, const struct rule *git, struct host_pattern ssh) {
    rules *allowed = &tier->lists[LIST_HOSTS].rules, kept = {0};
    bool needs_denial = false;
    EACH (entry, allowed) {
        if (meets(entry->host, &ssh) && is_named_by_user(entry)) return;
        if (host_pattern_covers(&ssh, entry->host) && !entry->implicit) continue;
        needs_denial |= meets(entry->host, &ssh) && !host_pattern_covers(&ssh, entry->host);
        PUSH(&kept, *entry);
    }
    *allowed = kept;
    if (needs_denial) document_add(tier, LIST_HOSTS_DENY, rule_of_host(ssh, git->origin));
}

static bool is_beneath(const struct host_pattern *host, const struct host_pattern *git) {
    return git->kind == HOST_NAME && host->port != SSH_PORT &&
           host_pattern_covers(&(struct host_pattern){HOST_SUBDOMAINS, .name = git->name}, host);
}

/* GitHub also takes uploads under other domains, which only its profile knows. */
static bool serves_same_repositories(const struct rule *entry, const struct host_pattern *git) {
    if (entry->origin.author != BY_PROFILE || entry->implicit || entry->host->port == SSH_PORT) return false;
    return is_beneath(entry->host, git) ||
           (text_equal(entry->origin.source, "profile github") &&
            meets(git, &(struct host_pattern){HOST_NAME, .name = "github.com"}));
}

static bool has_rules_on(const struct document *document, const struct host_pattern *host) {
    for (enum list_id id = LIST_HTTP; id <= LIST_GIT; id++)
        EACH (rule, &document->lists[id].rules)
            if (host_pattern_covers(rule->host, host)) return true;
    return false;
}

static void make_read_only(struct document *tier, const struct rule *git) {
    EACH (entry, &tier->lists[LIST_HOSTS].rules) {
        if (!serves_same_repositories(entry, git->host) || has_rules_on(tier, entry->host)) continue;
        struct request_rule *request = NEW(struct request_rule);
        *request = (struct request_rule){RULE_HTTP, .host = *entry->host, .path = "/**"};
        PUSH(&request->methods, "GET");
        document_add(tier, LIST_HTTP,
                     (struct rule){text_format("GET %s/**", entry->text), .host = entry->host,
                                   .request = request, .origin = entry->origin});
    }
}

/* The list is sorted by text, which starts with the host. */
static bool repeats_host(const rules *list, const struct rule *git) {
    return git > list->items && host_pattern_covers(git[-1].host, git->host);
}

/* A broader tier's entries are left to the narrower one that has the rule, whose allowlist is stated. */
void git_hosts_narrow(const documents *tiers) {
    EACH (tier, tiers) {
        bool changed = false;
        for (struct document **ruling = tiers->items; ruling <= tier; ruling++) {
            const rules *list = &(*ruling)->lists[LIST_GIT].rules;
            EACH (git, list) {
                if (repeats_host(list, git)) continue;
                for (int way = 0; way < SSH_WAYS; way++) close_ssh(*tier, git, ssh_of(git->host, way));
                make_read_only(*tier, git);
                changed = true;
            }
        }
        if (changed) rules_normalise(&(*tier)->lists[LIST_HOSTS_DENY].rules);
        if (changed) rules_normalise(&(*tier)->lists[LIST_HTTP].rules);
    }
}

static bool is_open(const struct document *effective, const struct rule *entry, struct host_pattern way) {
    struct host_pattern both;
    return host_pattern_meet(entry->host, &way, &both) &&
           (both.port == SSH_PORT || !has_rules_on(effective, &both)) &&
           !rules_covering(&effective->lists[LIST_HOSTS_DENY].rules, ENTRY_HOST,
                           &(struct rule){.host = &both});
}

static const char *warning_on(const struct document *effective, const struct rule *entry,
                              const struct host_pattern *git) {
    if (is_open(effective, entry, ssh_of(git, 0)) || is_open(effective, entry, ssh_of(git, 1)))
        return text_format(
            "%s allows %s, so ssh can get past the git rules on %s; allow only the hosts and ports that the "
            "job needs",
            origin_text(&entry->origin), entry->text, host_pattern_text(git));
    if (git->kind != HOST_NAME ||
        !is_open(effective, entry,
                 (struct host_pattern){HOST_NAME, .name = text_format("api.%s", git->name)}))
        return NULL;
    return text_format(
        "%s allows %s, so the API at api.%s can change repositories past the git rules on %s; limit it with "
        "--allow-http",
        origin_text(&entry->origin), entry->text, git->name, host_pattern_text(git));
}

strings git_hosts_warnings(const struct document *effective) {
    const rules *list = &effective->lists[LIST_GIT].rules;
    strings warnings = {0};
    EACH (git, list) {
        if (repeats_host(list, git)) continue;
        EACH (entry, &effective->lists[LIST_HOSTS].rules) {
            if (entry->host->kind == HOST_NAME && git->host->name &&
                !text_ends_with(entry->host->name, git->host->name))
                continue;
            const char *warning = warning_on(effective, entry, git->host);
            if (warning) PUSH(&warnings, warning);
        }
    }
    strings_sort_unique(&warnings);
    return warnings;
}
