#include "backends/ns/tool_mounts.h"

#include "backends/linux/rights.h"
#include "base/path.h"
#include "policy/lower/environment.h"

#define STATE_DIRECTORY SHIM_DIRECTORY "/state"
#define LOGIN_DIRECTORY SHIM_DIRECTORY "/" TOOL_LOGIN_NAME
#define NOTICE_DIRECTORY SHIM_DIRECTORY "/notice"

static void add_part(const struct file_spec *files, const char *name, mode_t mode, uint32_t withheld,
                     mount_list *all) {
    PUSH(all, (struct mount_request){MOUNT_FOR_STATE, path_join(STATE_DIRECTORY, name), mode,
                                     .source = path_join(files->tool_state, name),
                                     .withheld = files->unwritable ? ~(uint32_t)RIGHTS_READ : withheld});
}

/* The directories above are mount points too, so that none of them can be renamed. A dry run has copied
 * nothing. */
static void add_read_only(const struct file_spec *files, mount_list *all) {
    strings above = {0};
    EACH (name, &files->tool_copies.read_only) {
        mode_t mode = resolve_path_parent(path_join(files->tool_state, *name)).mode;
        if (!S_ISDIR(mode) && !S_ISREG(mode)) continue;
        add_part(files, *name, mode, ~(uint32_t)RIGHTS_READ, all);
        for (const char *path = path_parent(path_join("/", *name)); path[1]; path = path_parent(path))
            PUSH(&above, path + 1);
    }
    strings_sort_unique(&above);
    EACH (name, &above) add_part(files, *name, S_IFDIR, 0, all);
}

void tool_mounts_add(const struct file_spec *files, mount_list *all) {
    const struct tool *tool = files->tool;
    const char *home = resolve_path(files->home).path;
    if (files->notice)
        PUSH(all, (struct mount_request){MOUNT_FOR_STATE, NOTICE_DIRECTORY, S_IFDIR, .source = files->notice,
                                         .withheld = ~(uint32_t)RIGHTS_READ});
    if (!files->tool_state) return;
    add_part(files, ".", S_IFDIR, 0, all);
    add_read_only(files, all);
    if (tool_shares_login(tool))
        PUSH(all, (struct mount_request){MOUNT_FOR_STATE, LOGIN_DIRECTORY, S_IFDIR,
                                         .source = path_join(path_parent(files->tool_state), TOOL_LOGIN_NAME),
                                         .withheld = files->unwritable ? ~(uint32_t)RIGHTS_READ
                                                                       : RIGHTS_NOT_FOR_LOGIN});
    /* The tool may be installed in one of these directories, which then cannot be a link. */
    EACH (directory, &tool->state)
        if (files->baseline && !spec_grants_part_of(files, path_join(home, *directory)))
            PUSH(all, (struct mount_request){
                          MOUNT_FOR_STATE_LINK, path_join(home, *directory), S_IFLNK,
                          .source = path_join(STATE_DIRECTORY, tool_state_name(tool, *directory))});
}

void tool_mounts_announce(const struct file_spec *files, strings *environment) {
    const struct tool *tool = files->tool;
    if (files->notice) environment_set(environment, NOTICE_VARIABLE, NOTICE_DIRECTORY "/" NOTICE_NAME);
    if (!files->tool_state) return;
    if (tool->state_env)
        environment_set(environment, tool->state_env,
                        path_join(STATE_DIRECTORY, tool_state_name(tool, tool->state.items[0])));
    if (tool->login.env) environment_set(environment, tool->login.env, LOGIN_DIRECTORY);
}
