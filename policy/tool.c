#include "policy/tool.h"

#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/parse/values.h"

#include <unistd.h>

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
    {"untested", .read = read_bool},
    {0},
};

static const char *text_at(const struct node *map, const char *key) {
    const struct node *node = node_member(map, key);
    return node && node->text ? text_trim(node->text) : NULL;
}

/* NULL after an error. */
static const char *home_path(struct reader *reader, const struct node *node, const char *text) {
    const char *clean = text_after(text, "~/") ? path_clean(text + 1) : "/";
    if (clean[1] && !path_has_dotdot(clean)) return clean + 1;
    reader_error(reader, node, "expected a path beneath the home, as in ~/.config/tool");
    return NULL;
}

static const char *holder_of(const struct tool *tool, const char *path) {
    EACH (directory, &tool->state)
        if (path_within(text_format("/%s", path), text_format("/%s", *directory))) return *directory;
    return NULL;
}

static void read_state(struct reader *reader, const struct node *form, struct tool *tool) {
    const struct node *state = node_member(form, "state"), *seeds = node_member(form, "seed");
    for (size_t i = 0; state && i < state->children.count; i++) {
        const char *path = home_path(reader, state->children.items[i], state->children.items[i]->text);
        if (path) PUSH(&tool->state, path);
    }
    EACH (directory, &tool->state)
        if (strchr(*directory, '/') && holder_of(tool, path_parent(text_format("/%s", *directory)) + 1))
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

static void add_arguments(struct tool *tool, const struct node *list, const char *secret) {
    EACH (word, &list->children) PUSH(&tool->arguments, (struct tool_argument){(*word)->text, secret});
}

void read_tool_form(struct reader *reader, const struct key *key, const struct node *node) {
    size_t errors = reader->found->error_count;
    if (!reader_members(reader, key->members, node) || reader->found->error_count > errors) return;
    const struct node *arguments = node_member(node, "arguments"),
                      *others = node_member(node, "arguments_with_secret"),
                      *endpoints = node_member(node, "endpoint_env");
    const char *untested = text_at(node, "untested");
    struct tool *tool = reader->document->tool = NEW(struct tool);
    *tool = (struct tool){.program = text_at(node, "program"),
                          .program_env = text_at(node, "program_env"),
                          .install = text_at(node, "install"),
                          .state_env = text_at(node, "state_env"),
                          .untested = untested && strchr("tT", *untested)};
    if (tool->program && strchr(tool->program, '/') && *tool->program != '/' &&
        !text_after(tool->program, "~/"))
        reader_error(reader, node_member(node, "program"),
                     "give a name on PATH, or a path that starts with / or ~/");
    if (arguments) add_arguments(tool, arguments, NULL);
    if (others)
        EACH (list, &others->children) add_arguments(tool, *list, (*list)->key->text);
    if (endpoints)
        EACH (name, &endpoints->children) PUSH(&tool->endpoint_env, (*name)->text);
    read_state(reader, node, tool);
}

static const char *program_of(const struct tool *tool, const struct host_env *host_env) {
    const char *chosen = tool->program_env ? host_env_getenv(host_env, tool->program_env) : NULL;
    return chosen ? chosen : tool->program;
}

const char *tool_find(const struct tool *tool, const struct host_env *host_env) {
    const char *program = program_of(tool, host_env), *search = host_env_getenv(host_env, "PATH");
    if (!strchr(program, '/')) return path_search(search, NULL, program);
    const char *path = host_env_path(host_env, host_env->cwd, program);
    return path_is_program(path) ? path : NULL;
}

const char *tool_missing(const struct tool *tool, const struct host_env *host_env) {
    const char *program = program_of(tool, host_env);
    if (program != tool->program)
        return text_format("$%s names %s, which is not a program; correct it, or unset it", tool->program_env,
                           program);
    return text_format(
        "%s is not %s; install it%s%s%s%s", program, strchr(program, '/') ? "a program" : "on PATH",
        tool->program_env ? ", or name it in " : "", tool->program_env ? tool->program_env : "",
        tool->install ? " with: " : "", tool->install ? tool->install : "");
}

void tool_add_user_paths(const struct tool *tool, const struct host_env *host_env, strings *paths) {
    (void)tool, (void)host_env, (void)paths;
}

const char *tool_state_name(const struct tool *tool, const char *path) {
    char *name = text_format("%s", path);
    for (size_t i = strlen(holder_of(tool, path)); i--;)
        if (name[i] == '/') name[i] = '_';
    return name;
}
