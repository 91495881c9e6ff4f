/* hold RUN_ID STEP...: uses the project's store of held versions as a backend would, with no sandbox.
 *
 *   open PATH                         later scripts have its view in $VIEW
 *   file|dir|remove PATH, link PATH TEXT   replace the view
 *   sh SCRIPT                         stands in for the job, or for the host meanwhile
 *   user UID                          as --user, for the steps that follow
 *   die                               as if killed
 *
 * It then ends the run, and prints the paths that it changed.
 *
 * hold --differing OLD_INDEX|- GIT_DIR COMMON_DIR [PATH...] and hold --blob GIT_DIR PATH ask aasm-git about
 * the work tree at the working directory. */
#include "backends/changes/git_client.h"
#include "backends/changes/held.h"
#include "base/fd.h"
#include "base/number.h"
#include "base/path.h"
#include "runner/context.h"
#include "runner/state.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

static struct host_env host_env;
static struct error problem;

static void check(bool succeeded) {
    if (!succeeded) errx(1, "%s", problem.text);
}

static const char *next(char ***at) {
    if (!**at) errx(2, "an argument is missing");
    return *(*at)++;
}

static const char *next_path(char ***at) { return path_join(host_env.workdir.path, next(at)); }

static void change_view(struct held_run *run, const char *step, char ***at) {
    static const char *const kinds[] = {"remove", "file", "dir", "link", NULL};
    static const mode_t modes[] = {0, S_IFREG | 0644, S_IFDIR | 0755, S_IFLNK | 0777};
    const char *path = next_path(at);
    struct held_view view;
    int kind = words_find(kinds, step);
    if (kind < 0 && !text_equal(step, "open")) errx(2, "unknown step %s", step);
    check(held_begin(run, &problem));
    check(held_view_open(run, path, &view, &problem));
    if (kind >= 0)
        check(held_view_replace(run, path, modes[kind], S_ISLNK(modes[kind]) ? next(at) : NULL, &view,
                                &problem));
    if (kind == 0 && !view.source) check(held_view_drop(run, path, &problem));
    setenv("VIEW", view.source ? view.source : "", 1);
}

static void take_step(struct held_run *run, char ***at) {
    const char *step = next(at);
    uint64_t uid = 0;
    if (text_equal(step, "die")) {
        raise(SIGKILL);
    } else if (text_equal(step, "sh")) {
        if (system(next(at))) errx(1, "the script failed"); /* NOLINT(cert-env33-c) */
    } else if (text_equal(step, "user")) {
        if (!number_parse(next(at), UINT32_MAX, &uid)) errx(2, "user takes a number");
        run->account = (struct account){(uid_t)uid, (gid_t)uid, true};
    } else {
        change_view(run, step, at);
    }
}

static int print_differing(char **at) {
    const char *old = next(&at);
    SCOPED_FD old_index = text_equal(old, "-") ? -1 : open(old, O_RDONLY | O_CLOEXEC);
    struct git_query query = {host_env.workdir.path, .git_dir = next(&at)};
    strings always = {0}, paths;
    PUSH(&query.git_directories, next(&at));
    while (*at) PUSH(&always, next_path(&at));
    check(git_client_differing(&query, old_index, &always, &paths, &problem));
    EACH (path, &paths) puts(*path);
    return 0;
}

static int print_blob(char **at) {
    struct git_query query = {host_env.workdir.path, .git_dir = next(&at)};
    struct buffer content = {0};
    SCOPED_FD blob = git_client_indexed_blob(&query, next_path(&at));
    if (blob < 0 || !fd_read_all(blob, SIZE_MAX, &content)) return 1;
    return !fd_write_all(STDOUT_FILENO, content.data, content.length);
}

int main(int argc, char **argv) {
    char **at = argv + (argc > 0);
    strings changed;
    host_env = context_host_env();
    check(context_settle_workdir(&host_env, NULL, &problem));
    struct held_run run = {.run_id = next(&at), .account = context_account(), .lock = -1};
    if (text_equal(run.run_id, "--differing")) return print_differing(at);
    if (text_equal(run.run_id, "--blob")) return print_blob(at);
    run.store = state_paths(&host_env, &run.account, NULL).held;
    while (*at) take_step(&run, &at);
    check(held_end(&run, &changed, &problem));
    EACH (path, &changed) puts(*path);
    return 0;
}
