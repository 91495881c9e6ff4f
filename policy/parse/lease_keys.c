#include "policy/parse/lease_keys.h"

#include "policy/leases/lease.h"
#include "policy/parse/values.h"

#include <ctype.h>

/* A document has use for one in each domain. */
enum { MAX_LEASES = 100 };

static void read_scope_shape(struct reader *reader, const struct key *key, const struct node *node) {
    if (node->kind == NODE_LIST && node->children.count)
        read_texts(reader, key, node);
    else if (!node->text || !text_equal(node->text, "whole"))
        reader_error(reader, node, "expected \"whole\", or a list with at least one selector");
}

const struct key lease_keys[] = {
    {"domain", read_choice, .required = true, .choices = domain_tokens},
    {"scope", read_scope_shape, .required = true},
    {"reason", read_text, .required = true},
    {"ttl_seconds", .read = read_positive_count},
    {"delegable", .read = read_bool},
    {"max_count", .read = read_count},
    {"issuer", .read = read_text},
    {"policy_rule", .read = read_text},
    {"approval_ref", .read = read_text},
    {0},
};

static const char *text_at(const struct node *entry, const char *key, const char *otherwise) {
    const struct node *member = node_member(entry, key);
    return member ? member->text : otherwise;
}

static void read_selectors(struct reader *reader, const struct node *scope, struct lease *lease) {
    const enum list_id list = lease_scope_list(lease->domain);
    if (list == LIST_COUNT) {
        reader_error(reader, scope, "a %s lease takes no selectors; write scope: whole",
                     domain_tokens[lease->domain]);
        return;
    }
    EACH (node, &scope->children) {
        struct rule selector = {.origin = (*node)->origin};
        if (reader->found->error_count > MAX_DIAGNOSTICS) return;
        const char *problem = text_equal((*node)->text, "whole")
                                  ? "for the whole domain, write scope: whole, with no list"
                                  : value_parse_entry(list, (*node)->text, &selector);
        if (problem)
            reader_error(reader, *node, "%s", problem);
        else
            PUSH(&lease->scope, selector);
    }
}

/* For Agent Assembly too, such a document is valid. */
static void warn_of_repeat(struct reader *reader, const struct lease *lease) {
    EACH (earlier, &reader->document->leases) {
        if (earlier->domain != lease->domain) continue;
        diagnose_warning(reader->found, &lease->origin, "a second %s lease refuses the launch; join them",
                         domain_tokens[lease->domain]);
        return;
    }
}

/* Its keys have been checked. */
static void read_lease(struct reader *reader, const struct node *entry) {
    const struct node *domain = node_member(entry, "domain"), *scope = node_member(entry, "scope");
    const char *ttl = text_at(entry, "ttl_seconds", NULL);
    struct lease lease = {.domain = (enum domain)words_find(domain_tokens, domain->text),
                          .is_whole = scope->kind == NODE_SCALAR,
                          .is_delegable = tolower(*text_at(entry, "delegable", "")) == 't',
                          .has_max_count = node_member(entry, "max_count") != NULL,
                          .selector_count = scope->children.count,
                          .ttl_seconds = ttl ? (uint32_t)strtoul(ttl, NULL, 10) : DEFAULT_TTL_SECONDS,
                          .reason = text_at(entry, "reason", NULL),
                          .issuer = text_at(entry, "issuer", DEFAULT_ISSUER),
                          .policy_rule = text_at(entry, "policy_rule", NULL),
                          .approval_ref = text_at(entry, "approval_ref", NULL),
                          .origin = domain->origin};
    if (!lease.is_whole) read_selectors(reader, scope, &lease);
    warn_of_repeat(reader, &lease);
    reader_add(reader, LIST_LEASES, domain, domain->text, NULL);
    PUSH(&reader->document->leases, lease);
}

void read_leases(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    if (node->children.count > MAX_LEASES) {
        reader_error(reader, node, "more than %d leases; write one for each domain", MAX_LEASES);
        return;
    }
    EACH (entry, &node->children) {
        const size_t errors = reader->found->error_count;
        if (errors > MAX_DIAGNOSTICS) return;
        reader_members(reader, key->members, *entry);
        if (reader->found->error_count == errors) read_lease(reader, *entry);
    }
}
