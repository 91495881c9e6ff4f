/* Reads a profile's `tool_form`. */
#include "base/path.h"
#include "policy/net/login_tokens.h"
#include "policy/parse/values.h"
#include "policy/tool.h"
#include "policy/tool/settings_file.h"

static void read_text_map(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_MAP)) return;
    EACH (pair, &node->children) read_text(reader, key, *pair);
}

static void read_variable_name(struct reader *reader, const struct key *key, const struct node *node) {
    struct rule unused = {0};
    (void)key;
    const char *problem = reader_expect(reader, node, NODE_SCALAR)
                              ? value_parse_entry(LIST_ENV_SET, node->text, &unused)
                              : NULL;
    if (problem) reader_error(reader, node, "%s", problem);
}

static void read_secret_arguments(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_MAP)) return;
    EACH (pair, &node->children) read_texts(reader, key, *pair);
}

static void read_maps(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_LIST)) return;
    EACH (entry, &node->children) reader_members(reader, key->members, *entry);
}

static void read_assignments(struct reader *reader, const struct key *key, const struct node *node) {
    if (!reader_expect(reader, node, NODE_MAP)) return;
    EACH (pair, &node->children) {
        if (!text_split((*pair)->key->text, '.').count) reader_error(reader, *pair, "name a key");
        ((*pair)->kind == NODE_LIST ? read_texts : read_text)(reader, key, *pair);
    }
}

static const struct key settings_keys[] = {
    {"files", read_texts, .required = true},
    {"from", .read = read_text},
    {"writable", .read = read_texts},
    {"pinned", .read = read_texts},
    {"pin_option", .read = read_text},
    {"keys", .read = read_texts},
    {"exact_keys", .read = read_texts},
    {"reference_keys", .read = read_texts},
    {"endpoint_keys", .read = read_texts},
    {"whole", .read = read_texts},
    {"ignored", .read = read_texts},
    {"rule_keys", .read = read_texts},
    {"command_keys", .read = read_texts},
    {"warnings", .read = read_text_map},
    {0},
};

static const struct key managed_keys[] = {
    {"paths", read_texts, .required = true},
    {"secret_keys", .read = read_texts},
    {0},
};

static const struct key mapping_keys[] = {
    {"tools", read_texts, .required = true},
    {"file", read_text, .required = true},
    {"if_set", .read = read_text},
    {"deny", .read = read_assignments},
    {"ask", .read = read_assignments},
    {"allow", .read = read_assignments},
    {0},
};

#define AS_KEY(id, name) {name, .read = read_text},
static const struct key prefix_keys[] = {TOKEN_KINDS(AS_KEY){0}};
static const struct key stored_keys[] = {TOKEN_KINDS(AS_KEY){"account", .read = read_text}, {0}};

static const struct key oauth_keys[] = {
    {"hosts", read_texts, .required = true},
    {"token_url", read_text, .required = true},
    {"revocation_url", .read = read_text},
    {"key_url", .read = read_text},
    {"key_field", .read = read_text},
    {"account_field", .read = read_text},
    {"prefixes", read_map, .members = prefix_keys},
    {"stored", read_map, .members = stored_keys, .required = true},
    {"unrelated_keys", .read = read_texts},
    {"copies", .read = read_texts},
    {"key_env", .read = read_texts},
    {"sign_in", read_text, .required = true},
    {"paste_options", .read = read_texts},
    {"sign_out", read_text, .required = true},
    {"show_token", .read = read_text},
    {0},
};

static const struct key login_keys[] = {
    {"oauth", read_map, .members = oauth_keys},
    {"files", .read = read_texts},
    {"env", .read = read_variable_name},
    {"keys_file", .read = read_text},
    {"keys", .read = read_texts},
    {0},
};

static const struct key migration_keys[] = {
    {"shared", .read = read_texts},
    {"transcripts", .read = read_text_map},
    {"logs", .read = read_text_map},
    {"by_session", .read = read_texts},
    {0},
};

const struct key tool_form_keys[] = {
    {"program", read_text, .required = true},
    {"program_env", .read = read_variable_name},
    {"arguments", .read = read_texts},
    {"install", .read = read_text},
    {"state", .read = read_texts},
    {"state_env", .read = read_variable_name},
    {"endpoint_env", .read = read_texts},
    {"seed", .read = read_text_map},
    {"arguments_with_secret", .read = read_secret_arguments},
    {"user_files", .read = read_texts},
    {"instructions", .read = read_texts},
    {"settings", read_maps, .members = settings_keys},
    {"managed", read_map, .members = managed_keys},
    {"permissions", read_maps, .members = mapping_keys},
    {"login", read_map, .members = login_keys},
    {"migration", read_map, .members = migration_keys},
    {"untested", .read = read_bool},
    {0},
};

static const char *text_at(const struct node *map, const char *key) {
    const struct node *node = node_member(map, key);
    return node && node->text ? text_trim(node->text) : NULL;
}

static bool is_true(const struct node *map, const char *key) {
    const char *text = text_at(map, key);
    return text && strchr("tT", *text);
}

static strings texts_at(const struct node *map, const char *key) {
    const struct node *list = node_member(map, key);
    strings texts = {0};
    if (list)
        EACH (entry, &list->children) PUSH(&texts, (*entry)->text);
    return texts;
}

/* NULL after an error. */
static const char *home_path(struct reader *reader, const struct node *node, const char *text) {
    const char *clean = text_after(text, "~/") ? path_clean(text + 1) : "/";
    if (clean[1] && !path_has_dotdot(clean)) return clean + 1;
    reader_error(reader, node, "expected a path beneath the home, as in ~/.config/tool");
    return NULL;
}

static void read_state(struct reader *reader, const struct node *form, struct tool *tool) {
    const struct node *state = node_member(form, "state"), *seeds = node_member(form, "seed");
    for (size_t i = 0; state && i < state->children.count; i++) {
        const char *path = home_path(reader, state->children.items[i], state->children.items[i]->text);
        if (path) PUSH(&tool->state, path);
    }
    EACH (directory, &tool->state)
        if (strchr(*directory, '/') &&
            tool_state_holding(tool, path_parent(text_format("/%s", *directory)) + 1))
            reader_error(reader, state, "~/%s lies in another of these; remove it", *directory);
    if (tool->state_env && !tool->state.count)
        reader_error(reader, node_member(form, "state_env"),
                     "it gets the first directory of \"state\"; list one");
    for (size_t i = 0; seeds && i < seeds->children.count; i++) {
        const struct node *seed = seeds->children.items[i];
        const char *path = home_path(reader, seed, seed->key->text);
        if (path && !strings_contain(&tool->state, path_parent(text_format("/%s", path)) + 1))
            reader_error(reader, seed,
                         "a seed lies directly in a directory of \"state\"; list its directory there");
        PUSH(&tool->seeds, (struct home_file){path, seed->text});
    }
}

/* NULL after an error. */
static const char *state_path(struct reader *reader, const struct node *node, const char *text) {
    const char *path = home_path(reader, node, text),
               *holder = path ? tool_state_holding(reader->document->tool, path) : NULL;
    if (holder && !text_equal(holder, path)) return path;
    if (path) reader_error(reader, node, "this lies in no directory of \"state\"; list its directory there");
    return NULL;
}

static strings state_paths_at(struct reader *reader, const struct node *map, const char *key) {
    const struct node *list = node_member(map, key);
    strings paths = {0};
    for (size_t i = 0; list && i < list->children.count; i++) {
        const char *path = state_path(reader, list->children.items[i], list->children.items[i]->text);
        if (path) PUSH(&paths, path);
    }
    return paths;
}

static void check_format(struct reader *reader, const struct node *node, const char *path) {
    if (path && !settings_file_is_known(path))
        reader_error(reader, node, "~/%s: keys can be read only from a .json or a .toml file", path);
}

static const char *settings_path_at(struct reader *reader, const struct node *map, const char *key) {
    const struct node *node = node_member(map, key);
    const char *path = node ? state_path(reader, node, node->text) : NULL;
    check_format(reader, node, path);
    return path;
}

static struct tool_settings settings_of(struct reader *reader, const struct node *map) {
    const struct node *from = node_member(map, "from");
    const struct tool_settings settings = {.files = state_paths_at(reader, map, "files"),
                                           .from = from ? home_path(reader, from, from->text) : NULL,
                                           .writable = state_paths_at(reader, map, "writable"),
                                           .pinned = texts_at(map, "pinned"),
                                           .pin_option = text_at(map, "pin_option"),
                                           .keys = texts_at(map, "keys"),
                                           .exact_keys = texts_at(map, "exact_keys"),
                                           .reference_keys = texts_at(map, "reference_keys"),
                                           .endpoint_keys = texts_at(map, "endpoint_keys"),
                                           .warnings = node_member(map, "warnings"),
                                           .rule_keys = texts_at(map, "rule_keys"),
                                           .command_keys = texts_at(map, "command_keys"),
                                           .whole = texts_at(map, "whole"),
                                           .ignored = texts_at(map, "ignored")};
    EACH (file, &settings.files) check_format(reader, map, *file);
    EACH (file, &settings.writable)
        if (!strings_contain(&settings.files, *file))
            reader_error(reader, map, "~/%s is not among \"files\"; list it there", *file);
    if (settings.pinned.count && !settings.pin_option)
        reader_error(reader, map, "\"pin_option\" is missing; add it");
    if (from && settings.files.count > 1)
        reader_error(reader, from, "this stands for one file; list only one");
    return settings;
}

static struct tool_mapping mapping_of(struct reader *reader, const struct node *map) {
    return (struct tool_mapping){texts_at(map, "tools"),
                                 settings_path_at(reader, map, "file"),
                                 text_at(map, "if_set"),
                                 {[PERMISSION_DENY] = node_member(map, "deny"),
                                  [PERMISSION_ASK] = node_member(map, "ask"),
                                  [PERMISSION_ALLOW] = node_member(map, "allow")}};
}

static keyed_file_list keyed_files_at(struct reader *reader, const struct node *map, const char *key) {
    const struct node *pairs = node_member(map, key);
    keyed_file_list list = {0};
    if (pairs)
        EACH (pair, &pairs->children)
            PUSH(&list, (struct keyed_files){state_path(reader, *pair, (*pair)->key->text), (*pair)->text});
    return list;
}

static void read_managed(struct reader *reader, const struct node *map, struct tool *tool) {
    tool->managed = texts_at(map, "paths");
    tool->managed_secret_keys = texts_at(map, "secret_keys");
    EACH (path, &tool->managed)
        if (**path != '/') reader_error(reader, map, "%s: give a path that starts with /", *path);
}

static const char *text_or_empty(const struct node *map, const char *key) {
    const char *text = map ? text_at(map, key) : NULL;
    return text ? text : "";
}

static void add_login_host(struct tool_oauth *oauth, const struct endpoint *host) {
    EACH (known, &oauth->hosts)
        if (endpoint_same_host(known, host) && known->port == host->port) return;
    PUSH(&oauth->hosts, *host);
}

enum { HTTPS_PORT = 443 };

static struct login_url login_url_at(struct reader *reader, const struct node *map, const char *key,
                                     struct tool_oauth *oauth) {
    const char *text = text_at(map, key), *host = text ? text_after(text, "https://") : NULL;
    struct login_url url = {.path = host ? strchrnul(host, '/') : ""};
    if (host && *url.path && !strpbrk(url.path, "?# ") &&
        endpoint_parse(host, (size_t)(url.path - host), HTTPS_PORT, &url.host))
        add_login_host(oauth, &url.host);
    else if (node_member(map, key))
        reader_error(reader, node_member(map, key),
                     "expected a URL with no query, as in https://auth.example/oauth/token");
    return url;
}

static void read_login_hosts(struct reader *reader, const struct node *map, struct tool_oauth *oauth) {
    static const char *const urls[] = {[LOGIN_URL_TOKEN] = "token_url",
                                       [LOGIN_URL_REVOCATION] = "revocation_url",
                                       [LOGIN_URL_KEY] = "key_url"};
    EACH (entry, &node_member(map, "hosts")->children) {
        struct endpoint host;
        if (endpoint_parse((*entry)->text, strlen((*entry)->text), HTTPS_PORT, &host))
            add_login_host(oauth, &host);
        else
            reader_error(reader, *entry, "expected one host, as in api.example or api.example:8443");
    }
    for (size_t i = 0; i < COUNT(urls); i++) oauth->spec.urls[i] = login_url_at(reader, map, urls[i], oauth);
}

static const struct tool_oauth *oauth_of(struct reader *reader, const struct node *map,
                                         const strings *files) {
    const struct node *stored = node_member(map, "stored"), *prefixes = node_member(map, "prefixes");
    struct tool_oauth *oauth = NEW(struct tool_oauth);
    *oauth = (struct tool_oauth){.spec = {.key_field = text_or_empty(map, "key_field"),
                                          .account_field = text_or_empty(map, "account_field")},
                                 .stored_account = text_at(stored, "account"),
                                 .unrelated_keys = texts_at(map, "unrelated_keys"),
                                 .copies = state_paths_at(reader, map, "copies"),
                                 .key_env = texts_at(map, "key_env"),
                                 .sign_in = text_or_empty(map, "sign_in"),
                                 .paste_options = texts_at(map, "paste_options"),
                                 .sign_out = text_or_empty(map, "sign_out"),
                                 .show_token = text_at(map, "show_token")};
    read_login_hosts(reader, map, oauth);
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const char *prefix = oauth->spec.prefixes[kind] = text_or_empty(prefixes, token_kind_names[kind]);
        oauth->stored[kind] = text_at(stored, token_kind_names[kind]);
        if (*prefix && !token_is_valid(prefix))
            reader_error(reader, prefixes, "a token has no spaces, quotes or backslashes; remove them");
    }
    if (*oauth->spec.urls[LOGIN_URL_KEY].path &&
        (!*oauth->spec.key_field || strchr(oauth->spec.key_field, '.')))
        reader_error(reader, map,
                     "\"key_field\" has to name a key at the top of the reply of \"key_url\"; add it");
    if (!files->count || !text_ends_with(files->items[0], ".json"))
        reader_error(reader, map,
                     "the tokens are in the first of the login's \"files\"; list a .json file there");
    return oauth;
}

static struct tool_login login_of(struct reader *reader, const struct node *map) {
    const struct node *oauth = node_member(map, "oauth");
    struct tool_login login = {state_paths_at(reader, map, "files"), text_at(map, "env"),
                               settings_path_at(reader, map, "keys_file"), .keys = texts_at(map, "keys")};
    if (oauth) login.oauth = oauth_of(reader, oauth, &login.files);
    return login;
}

static void read_sharing(struct reader *reader, const struct node *form, struct tool *tool) {
    const struct node *settings = node_member(form, "settings"), *mappings = node_member(form, "permissions"),
                      *managed = node_member(form, "managed"), *login = node_member(form, "login"),
                      *migration = node_member(form, "migration");
    tool->user_files = state_paths_at(reader, form, "user_files");
    tool->instructions = state_paths_at(reader, form, "instructions");
    if (settings)
        EACH (map, &settings->children) PUSH(&tool->settings, settings_of(reader, *map));
    if (mappings)
        EACH (map, &mappings->children) PUSH(&tool->mappings, mapping_of(reader, *map));
    if (managed) read_managed(reader, managed, tool);
    if (login) tool->login = login_of(reader, login);
    if (migration)
        tool->migration = (struct tool_migration){true, state_paths_at(reader, migration, "shared"),
                                                  state_paths_at(reader, migration, "by_session"),
                                                  keyed_files_at(reader, migration, "transcripts"),
                                                  keyed_files_at(reader, migration, "logs")};
}

static void add_arguments(struct tool *tool, const struct node *list, const char *secret) {
    EACH (word, &list->children) PUSH(&tool->arguments, (struct tool_argument){(*word)->text, secret});
}

void read_tool_form(struct reader *reader, const struct key *key, const struct node *node) {
    size_t errors = reader->found->error_count;
    if (!reader_members(reader, key->members, node) || reader->found->error_count > errors) return;
    const struct node *arguments = node_member(node, "arguments"),
                      *others = node_member(node, "arguments_with_secret");
    struct tool *tool = reader->document->tool = NEW(struct tool);
    *tool = (struct tool){.program = text_at(node, "program"),
                          .program_env = text_at(node, "program_env"),
                          .install = text_at(node, "install"),
                          .state_env = text_at(node, "state_env"),
                          .endpoint_env = texts_at(node, "endpoint_env"),
                          .untested = is_true(node, "untested")};
    if (tool->program && strchr(tool->program, '/') && *tool->program != '/' &&
        !text_after(tool->program, "~/"))
        reader_error(reader, node_member(node, "program"),
                     "give a name on PATH, or a path that starts with / or ~/");
    if (arguments) add_arguments(tool, arguments, NULL);
    if (others)
        EACH (list, &others->children) add_arguments(tool, *list, (*list)->key->text);
    read_state(reader, node, tool);
    read_sharing(reader, node, tool);
}
