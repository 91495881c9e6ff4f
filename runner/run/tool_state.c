#include "runner/run/tool_state.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "runner/log.h"
#include "runner/state.h"

#include <fcntl.h>

static bool chown_to_account(int directory, const char *name, const struct account *account) {
    return !account->switched ||
           fchownat(directory, name, account->uid, account->gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Written atomically, since another run may be starting. An existing file stays, since the tool may have
 * edited it. */
static bool write_seed(int state, const char *name, const char *content, const struct account *account) {
    const char *path = text_format("/%s", name);
    SCOPED_FD directory = fd_open_exact(state, path_parent(path) + 1);
    if (directory < 0) return false;
    if (faccessat(directory, path_name(path), F_OK, AT_SYMLINK_NOFOLLOW) == 0) return true;
    struct atomic_file file = atomic_file_open(directory, path_name(path), 0600);
    bool written = atomic_file_write(&file, content) && chown_to_account(directory, file.temporary, account);
    return atomic_file_finish(&file, written);
}

/* Earlier runs could write here, so no symlink is followed. */
static bool create(const char *path, const struct tool *tool, const struct account *account,
                   struct error *err) {
    if (!state_create_cache(path, account, err)) return false;
    SCOPED_FD state = fd_open_exact(AT_FDCWD, path);
    EACH (directory, &tool->state) {
        const char *name = tool_state_name(tool, *directory);
        if (mkdirat(state, name, 0700) == 0 ? !chown_to_account(state, name, account) : errno != EEXIST)
            return error_set(err, errno, "create %s/%s", path, name);
    }
    EACH (seed, &tool->seeds)
        if (!write_seed(state, tool_state_name(tool, seed->name), seed->content, account))
            return error_set(err, errno, "create %s/%s", path, tool_state_name(tool, seed->name));
    return true;
}

/* With no state of its own, the tool starts afresh in the private home. */
void tool_state_prepare(struct run *run) {
    struct file_spec *files = &run->spec.files;
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR"};
    if (!files->tool || !files->tool->state.count) return;
    if (files->tool_state && run->options->dry_run) return;
    if (files->tool_state && run->has_state &&
        create(files->tool_state, files->tool, &run->spec.invocation.account, &err))
        return;
    const char *gap =
        text_format("%s's state does not persist: %s", files->tool->name,
                    files->tool_state || !run->options->host_env.state
                        ? err.text
                        : "the policy keeps no cache; filesystem.cache has to be \"workspace\" in every "
                          "document that limits writing");
    notes_add(&run->spec.gaps, DOMAIN_WRITE, "%s", gap);
    if (!run->options->quiet && run->options->isolation != ISOLATION_NONE) log_line("warning: %s", gap);
    files->tool_state = NULL;
    EACH (seed, &files->tool->seeds) PUSH(&files->home_files, *seed);
}
