#include "backends/ns/tool_mounts.h"

#include "base/path.h"
#include "policy/lower/environment.h"

#define STATE_DIRECTORY SHIM_DIRECTORY "/state"

/* The tool may be installed in one of these directories, which then cannot be a link. */
void tool_mounts_add(const struct file_spec *files, mount_list *all) {
    const char *home = resolve_path(files->home).path;
    PUSH(all, (struct mount_request){MOUNT_FOR_STATE, STATE_DIRECTORY, S_IFDIR, .source = files->tool_state});
    EACH (directory, &files->tool->state)
        if (files->baseline && !spec_grants_part_of(files, path_join(home, *directory)))
            PUSH(all, (struct mount_request){
                          MOUNT_FOR_STATE_LINK, path_join(home, *directory), S_IFLNK,
                          .source = path_join(STATE_DIRECTORY, tool_state_name(files->tool, *directory))});
}

void tool_mounts_announce(const struct file_spec *files, strings *environment) {
    const struct tool *tool = files->tool;
    if (tool->state_env)
        environment_set(environment, tool->state_env,
                        path_join(STATE_DIRECTORY, tool_state_name(tool, tool->state.items[0])));
}
