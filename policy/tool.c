#include "policy/tool.h"

#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/tool/managed.h"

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

void tool_add_managed_paths(const struct tool *tool, strings *paths) {
    const strings managed = managed_paths(tool);
    EACH (path, &managed) PUSH(paths, *path);
}

const char *tool_state_holding(const struct tool *tool, const char *path) {
    EACH (directory, &tool->state)
        if (path_within(text_format("/%s", path), text_format("/%s", *directory))) return *directory;
    return NULL;
}

const char *tool_state_name(const struct tool *tool, const char *path) {
    char *name = text_format("%s", path);
    for (size_t i = strlen(tool_state_holding(tool, path)); i--;)
        if (name[i] == '/') name[i] = '_';
    return name;
}
