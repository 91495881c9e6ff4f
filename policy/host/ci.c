#include "policy/host/ci.h"

#include "base/fd.h"
#include "base/path.h"

enum { MAX_WORKFLOW_BYTES = 1 << 20, MAX_DIRECTORY_ENTRIES = 65536, MAX_LOCAL_ACTIONS = 1024 };

struct finder {
    const struct host_env *host_env;
    const char *workspace; /* from which `uses: ./PATH` starts */
    strings actions, paths;
    const char *problem;
};

static const struct {
    const char *variable, *beneath;
} runner_paths[] = {
    {"RUNNER_TEMP", "/_runner_file_commands"},
    {"RUNNER_TEMP", "/_github_home"},
    {"RUNNER_TEMP", "/_github_workflow"},
    {"RUNNER_TEMP", "/aasm"},
    {"RUNNER_TEMP", "/../_actions"},
    {"RUNNER_TOOL_CACHE", ""},
    {"RUNNER_TEMP_PROJECT_DIR", ""},
    {"CI_PROJECT_DIR", ".tmp"},
    {"BASH_ENV", ""},
};

static const char *read_definition(struct finder *finder, const char *path) {
    const char *text = file_text(path, MAX_WORKFLOW_BYTES);
    if (!text && (errno == EFBIG || errno == EACCES))
        finder->problem = errno == EFBIG ? text_format("%s is larger than 1 MiB; shorten it", path)
                                         : text_format("%s cannot be read; make it readable", path);
    return text ? text : "";
}

/* Searches the text, comments too, so no feature of YAML can make a file unreadable. */
static strings values_of(const char *text, const char *key) {
    strings values = {0};
    for (const char *at = text; (at = strstr(at, key));) {
        bool starts_word = at == text || strchr(" \t\n{,\"'", at[-1]);
        at += strlen(key);
        at += strspn(at, "\"' ");
        if (!starts_word || *at != ':') continue;
        at += 1 + strspn(at + 1, " \t\r\n>|-");
        if (*at == '&') at += strcspn(at, " \n") + strspn(at + strcspn(at, " \n"), " \n");
        const char *end = *at == '"' ? "\"\n" : *at == '\'' ? "'\n" : "\r\n,}#";
        at += *at == '"' || *at == '\'';
        PUSH(&values, text_trim(text_slice(at, strcspn(at, end))));
    }
    return values;
}

static bool holds_the_project(const struct finder *finder, const char *path) {
    return path_within(host_env_project(finder->host_env), resolve_path(path).path);
}

static void add_path(struct finder *finder, const char *path) {
    if (!holds_the_project(finder, path)) PUSH(&finder->paths, path);
}

static void add_actions_used_by(struct finder *finder, const char *text) {
    const strings used = values_of(text, "uses");
    EACH (name, &used) {
        const char *directory = path_join(finder->workspace, *name);
        if (text_after(*name, "./") && !strings_contain(&finder->actions, directory))
            PUSH(&finder->actions, directory);
    }
}

/* An action at the top of the project cannot be protected whole, and any can name a file beside it. */
static void add_action(struct finder *finder, const char *directory) {
    static const char *const definitions[] = {"action.yml", "action.yaml"};
    static const char *const entry_points[] = {"main", "pre", "post", "image"};
    add_path(finder, directory);
    for (size_t i = 0; i < COUNT(definitions); i++) {
        const char *file = path_join(directory, definitions[i]), *text = read_definition(finder, file);
        const char *runs = strstr(text, "\nruns:");
        PUSH(&finder->paths, file);
        add_actions_used_by(finder, text);
        for (size_t j = 0; j < COUNT(entry_points); j++) {
            const strings named = values_of(runs ? runs : text, entry_points[j]);
            EACH (name, &named)
                if (!strchr(*name, ':')) add_path(finder, path_join(directory, *name));
        }
    }
}

static strings names_in(struct finder *finder, const char *directory) {
    strings names = {0};
    if (!directory_names(directory, MAX_DIRECTORY_ENTRIES, &names) && errno == EFBIG)
        finder->problem =
            text_format("%s has more than %d entries; move some", directory, MAX_DIRECTORY_ENTRIES);
    return names;
}

static void add_workflows(struct finder *finder, const char *repository) {
    const char *directory = path_join(repository, ".github/workflows");
    const strings names = names_in(finder, directory);
    if (names.count) PUSH(&finder->paths, path_parent(directory));
    EACH (name, &names) add_actions_used_by(finder, read_definition(finder, path_join(directory, *name)));
}

/* actions/checkout can put the repository in a directory of the workspace. */
static void add_local_actions(struct finder *finder) {
    const char *project = host_env_project(finder->host_env);
    const strings names = names_in(finder, finder->workspace);
    add_workflows(finder, finder->workspace);
    if (!text_equal(project, finder->workspace)) add_workflows(finder, project);
    EACH (name, &names) add_workflows(finder, path_join(finder->workspace, *name));
    for (size_t i = 0; i < finder->actions.count && i < MAX_LOCAL_ACTIONS; i++)
        add_action(finder, finder->actions.items[i]);
    if (finder->actions.count > MAX_LOCAL_ACTIONS)
        finder->problem =
            text_format("the workflows use more than %d local actions; use fewer", MAX_LOCAL_ACTIONS);
}

/* The runner, and the post steps of its own actions, find these on PATH. */
static void add_search_path(struct finder *finder) {
    const strings programs =
        text_split("aasm aasm-ci bash docker git git-lfs gitlab-runner gzip node sh tar zstd", ' ');
    const char *path = host_env_getenv(finder->host_env, "PATH");
    const strings entries = text_split(path ? path : "", ':');
    EACH (entry, &entries) {
        const char *directory = path_join(finder->workspace, *entry);
        if (holds_the_project(finder, directory))
            EACH (program, &programs) PUSH(&finder->paths, path_join(directory, *program));
        else
            PUSH(&finder->paths, directory);
    }
}

strings ci_control_paths(const struct host_env *host_env, const char **problem) {
    const char *workspace = host_env_getenv(host_env, "GITHUB_WORKSPACE"),
               *pipeline = host_env_getenv(host_env, "CI_CONFIG_PATH"), *project = host_env_project(host_env);
    struct finder finder = {host_env, .workspace = workspace && *workspace == '/' ? workspace : project};
    for (size_t i = 0; i < COUNT(runner_paths); i++) {
        const char *value = host_env_getenv(host_env, runner_paths[i].variable);
        if (value && *value)
            add_path(&finder, path_join(project, text_format("%s%s", value, runner_paths[i].beneath)));
    }
    if (pipeline && *pipeline) add_path(&finder, path_join(project, pipeline));
    add_search_path(&finder);
    add_local_actions(&finder);
    *problem = finder.problem;
    return finder.paths;
}
