#include "policy/parse/request_keys.h"

#include "policy/parse/request_rule.h"

const struct key http_rule_keys[] = {
    {"host", read_text, .required = true},
    {"methods", .read = read_texts},
    {"paths", .read = read_texts},
    {0},
};

const struct key git_rule_keys[] = {
    {"repository", read_text, .required = true},
    {"push", .read = read_texts},
    {0},
};

/* Leaving out `methods` or `paths` allows every one, which a key that was left unfilled must not do. */
static bool has_unfilled_list(struct reader *reader, const struct node *entry) {
    EACH (member, &entry->children) {
        if ((*member)->kind == NODE_SCALAR || (*member)->children.count) continue;
        reader_error(reader, *member, "this is empty; fill it in, or remove the key to allow every one");
        return true;
    }
    return false;
}

static bool is_fine(struct reader *reader, const struct node *node, const char *problem) {
    if (problem) reader_error(reader, node, "%s", problem);
    return !problem;
}

static bool add(struct reader *reader, enum list_id id, const struct node *node, const char *text) {
    reader_add(reader, id, node, text, NULL);
    if (reader->document->lists[id].rules.count <= MAX_REQUEST_RULES) return true;
    reader_error(reader, node, TOO_MANY_REQUEST_RULES, MAX_REQUEST_RULES);
    return false;
}

/* These return false once the list is too long. */
static bool read_http_rule(struct reader *reader, const struct node *entry) {
    const struct node *host = node_member(entry, "host"), *methods = node_member(entry, "methods"),
                      *paths = node_member(entry, "paths");
    struct host_pattern pattern;
    strings names = {0};
    if (has_unfilled_list(reader, entry) ||
        !is_fine(reader, host, request_rule_parse_host(host->text, &pattern)))
        return true;
    if (methods)
        EACH (method, &methods->children)
            if (!is_fine(reader, *method, request_rule_parse_methods((*method)->text, &names))) return true;
    const char *start =
        text_format("%s %s", methods ? strings_join(&names, ",") : "*", host_pattern_text(&pattern));
    if (!paths) return add(reader, LIST_HTTP, host, text_format("%s/**", start));
    EACH (node, &paths->children) {
        const char *path = text_trim((*node)->text);
        if (is_fine(reader, *node, *path == '/' ? NULL : "a path starts with /; write /** for every path") &&
            !add(reader, LIST_HTTP, *node, text_format("%s%s", start, path)))
            return false;
    }
    return true;
}

static bool read_git_rule(struct reader *reader, const struct node *entry) {
    const struct node *repository = node_member(entry, "repository"), *push = node_member(entry, "push");
    const char *problem = strchr(repository->text, '#')
                              ? "give the repository alone; its branches go under \"push\""
                              : request_rule_parse_git(repository->text, &(struct rule){0});
    if (!is_fine(reader, repository, problem)) return true;
    if (!push || !push->children.count) return add(reader, LIST_GIT, repository, repository->text);
    EACH (branch, &push->children)
        if (!add(reader, LIST_GIT, *branch, text_format("%s#%s", repository->text, (*branch)->text)))
            return false;
    return true;
}

void read_request_rules(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children) {
        size_t errors = reader->found->error_count;
        if (errors > MAX_DIAGNOSTICS) return;
        reader_members(reader, key->members, *entry);
        if (reader->found->error_count > errors) continue;
        if (!(key->target == LIST_HTTP ? read_http_rule : read_git_rule)(reader, *entry)) return;
    }
}
