#include "policy/parse/schema.h"

#include "policy/parse/gateway_keys.h"
#include "policy/parse/lease_keys.h"
#include "policy/parse/request_keys.h"
#include "policy/tool.h"

#include <ctype.h>

/* `read: {}` grants nothing, while `read: {deny: [...]}` leaves the grants to other tiers. */
static void read_grants(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_members(reader, key->members, node)) return;
    EACH (member, &node->children)
        if ((*member)->kind != NODE_NULL) return;
    document_state(reader->document, (enum list_id)key->target, node->key->origin);
}

static void read_network(struct reader *reader, const struct key *key, const struct node *node) {
    read_map(reader, key, node);
    document_close_network(reader->document, node->key->origin);
}

static void read_capabilities(struct reader *reader, const struct key *key, const struct node *node) {
    /* `allow: []` restricts nothing. */
    if (node->kind == NODE_LIST && !node->children.count) return;
    read_list(reader, key, node);
    EACH (entry, &node->children) {
        const char *token = (*entry)->text ? (*entry)->text : "";
        bool model = text_after(token, "model:");
        if (model || (key->target == LIST_CAPABILITIES && text_equal(token, "agent_spawn")))
            diagnose_warning(reader->found, &(*entry)->origin, "capability %s has no effect on the boundary",
                             token);
        if (key->target == LIST_CAPABILITIES_DENY && (model || text_after(token, "mcp_tool:")))
            reader_unmapped(reader, *entry,
                            text_format("denied capability %s: only a gateway enforces this", token));
    }
}

static void read_includes(struct reader *reader, const struct key *key, const struct node *node) {
    (void)key;
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children)
        if (reader_expect(reader, *entry, NODE_SCALAR))
            PUSH(&reader->document->includes,
                 (struct rule){.text = text_trim((*entry)->text), .origin = (*entry)->origin});
}

static const char *header_of(struct reader *reader, const struct node *node) {
    if (!node || !node->text) return NULL;
    char *header = text_trim(node->text), *at = header;
    for (; isalnum((unsigned char)*at) || *at == '-' || *at == '_'; at++)
        *at = (char)tolower((unsigned char)*at);
    if (*at || !*header) reader_error(reader, node, "expected a header's name, such as x-goog-api-key");
    return header;
}

static bool is_true(const struct node *node) { return node && node->text && tolower(*node->text) == 't'; }

static void read_binding(struct reader *reader, const struct node *entry, const char *name,
                         const struct node *hosts) {
    const struct node *file = node_member(entry, "file"), *exclusive = node_member(entry, "exclusive");
    const char *header = header_of(reader, node_member(entry, "header"));
    const rules *bindings = &reader->document->lists[LIST_BROKERED].rules;
    size_t first = bindings->count;
    if (!hosts->children.count) reader_error(reader, hosts, "name at least one host");
    EACH (host, &hosts->children)
        if ((*host)->kind == NODE_SCALAR)
            reader_add(reader, LIST_BROKERED, *host, text_format("%s@%s", name, (*host)->text), header);
    for (size_t i = first; i < bindings->count; i++) {
        bindings->items[i].optional = is_true(node_member(entry, "optional"));
        if (exclusive) bindings->items[i].exclusive = is_true(exclusive) ? EXCLUSIVE_TRUE : EXCLUSIVE_FALSE;
    }
    if (file && file->text) reader_add(reader, LIST_SECRET_FILES, file, file->text, name);
}

static void read_brokered(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    document_state(reader->document, LIST_BROKERED, node->key->origin);
    EACH (entry, &node->children) {
        reader_members(reader, key->members, *entry);
        const struct node *name = node_member(*entry, "env"), *hosts = node_member(*entry, "hosts");
        if (name && name->text && hosts && hosts->kind == NODE_LIST)
            read_binding(reader, *entry, text_trim(name->text), hosts);
    }
}

#define KEYS(...) ((const struct key[]){__VA_ARGS__, {0}})
#define MAP(name, ...)                                                                                       \
    { name, read_map, .members = KEYS(__VA_ARGS__) }
#define LIST(name, id)                                                                                       \
    { name, read_list, .target = (id) }
#define SETTING(name, id)                                                                                    \
    { name, read_setting, .target = (id) }
#define TEXT(name)                                                                                           \
    { name, .read = read_text }

/* clang-format off */
const struct key body_keys[] = {
    {"include", .read = read_includes},
    MAP("filesystem",
        SETTING("baseline", SETTING_BASELINE),
        SETTING("cache", SETTING_CACHE),
        SETTING("undoable", SETTING_UNDOABLE),
        SETTING("max_undo_bytes", SETTING_UNDO_BYTES),
        SETTING("transaction", SETTING_TRANSACTION),
        SETTING("git_identity", SETTING_GIT_IDENTITY),
        SETTING("settings", SETTING_USER_SETTINGS),
        {"read", read_grants, LIST_READ, .members = KEYS(
            LIST("allow", LIST_READ),
            LIST("deny", LIST_READ_DENY))},
        {"write", read_grants, LIST_WRITE, .members = KEYS(
            LIST("allow", LIST_WRITE),
            LIST("deny", LIST_WRITE_DENY),
            LIST("protect", LIST_PROTECT),
            LIST("unprotect", LIST_UNPROTECT))}),
    {"network", read_network, .members = KEYS(
        LIST("allowlist", LIST_HOSTS),
        LIST("denylist", LIST_HOSTS_DENY),
        SETTING("ask", SETTING_ASK),
        {"http", read_request_rules, LIST_HTTP, .members = http_rule_keys},
        {"git", read_request_rules, LIST_GIT, .members = git_rule_keys},
        {"hosts", read_pairs, .target = LIST_PINS},
        LIST("host_ports", LIST_HOST_PORTS),
        LIST("publish", LIST_PUBLISH),
        MAP("ceilings",
            SETTING("max_concurrent_connections", SETTING_CONCURRENT),
            SETTING("max_connections_total", SETTING_CONNECTIONS),
            SETTING("max_egress_bytes", SETTING_EGRESS_BYTES),
            SETTING("max_connections_per_second", SETTING_CONNECT_RATE)))},
    MAP("egress", SETTING("posture", SETTING_EGRESS_BROKER)),
    {"ipc", read_grants, LIST_SOCKETS, .members = KEYS(LIST("unix_sockets", LIST_SOCKETS))},
    {"environment", read_grants, LIST_ENV, .members = KEYS(
        LIST("allow", LIST_ENV),
        {"set", read_pairs, .target = LIST_ENV_SET})},
    {"credentials", read_grants, LIST_BROKERED, .members = KEYS(
        SETTING("posture", SETTING_CREDENTIAL_BROKER),
        {"brokered", read_brokered, .members = KEYS(
            {"env", read_text, .required = true},
            {"hosts", read_texts, .required = true},
            TEXT("header"),
            TEXT("file"),
            {"exclusive", .read = read_bool},
            {"optional", .read = read_bool})})},
    {"tool_form", read_tool_form, .members = tool_form_keys},
    MAP("resources",
        SETTING("max_memory_bytes", SETTING_MEMORY),
        SETTING("max_pids", SETTING_PIDS),
        SETTING("max_open_files", SETTING_OPEN_FILES),
        SETTING("max_file_size_bytes", SETTING_FILE_SIZE),
        SETTING("max_cpu_seconds", SETTING_CPU_SECONDS),
        SETTING("max_wall_clock_seconds", SETTING_WALL_CLOCK),
        SETTING("max_cpus", SETTING_CPUS),
        SETTING("max_tmp_bytes", SETTING_TMP_BYTES)),
    {"syscalls", read_grants, LIST_SYSCALLS, .members = KEYS(
        LIST("allow", LIST_SYSCALLS),
        LIST("deny", LIST_SYSCALLS_DENY))},
    MAP("capabilities",
        {"allow", read_capabilities, .target = LIST_CAPABILITIES},
        {"deny", read_capabilities, .target = LIST_CAPABILITIES_DENY}),
    MAP("isolation",
        LIST("boundaries", LIST_BOUNDARIES),
        LIST("allow_degraded", LIST_DEGRADED),
        MAP("evidence_minimum",
            SETTING("failure_posture", SETTING_MIN_FAILURE),
            SETTING("support", SETTING_MIN_SUPPORT))),
    MAP("authority", {"leases", read_leases, .members = lease_keys}),
    TEXT("version"),
    {"scope", .read = read_scope},
    {"tools", .read = read_tools},
    {"schedule", read_gateway_map, .members = schedule_keys},
    {"budget", read_budget, .members = budget_keys},
    {"data", read_gateway_map, .members = data_keys},
    {"approval", read_gateway_map, .members = approval_keys},
    {"approval_timeout_secs", .read = read_approval_timeout},
    {0},
};

const struct key envelope_keys[] = {
    TEXT("apiVersion"),
    TEXT("kind"),
    MAP("metadata", TEXT("name"), TEXT("version"), TEXT("description")),
    {"spec", read_map, .members = body_keys, .required = true},
    {0},
};
/* clang-format on */

static bool is_envelope(const struct node *root) {
    if (root->kind != NODE_MAP) return false;
    EACH (member, &root->children)
        for (const struct key *key = envelope_keys; key->name; key++)
            if (text_equal(key->name, (*member)->key->text)) return true;
    return false;
}

/* `$schema` is for editors, and keys that start with `x-` are a place for anchors. */
static const struct node *without_ignored_keys(const struct node *root) {
    if (root->kind != NODE_MAP) return root;
    struct node *kept = NEW(struct node);
    *kept = (struct node){NODE_MAP, .origin = root->origin};
    EACH (member, &root->children) {
        const char *name = (*member)->key->text;
        if (!text_equal(name, "$schema") && !text_after(name, "x-")) PUSH(&kept->children, *member);
    }
    return kept;
}

struct document *schema_parse(const char *data, size_t length, struct origin source,
                              struct diagnostics *found) {
    struct reader reader = {NEW(struct document), found};
    reader.document->origin = source;
    const struct node *root = yaml_tree_parse(data, length, source, found);
    if (root && root->kind == NODE_NULL)
        reader_error(&reader, root, "the policy is empty; \"aasm policy init\" prints one to start from");
    else if (root)
        reader_members(&reader, is_envelope(root) ? envelope_keys : body_keys, without_ignored_keys(root));
    return reader.document;
}
