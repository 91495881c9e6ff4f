#include "backends/changes/git_client.h"

#include "backends/changes/git_protocol.h"
#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/install.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "policy/host/git.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MAX_ANSWER_BYTES = 1 << 30 };

const char *git_client_program(void) { return install_path("libexec/aasm/aasm-git"); }

static bool cannot_run(int errnum, struct error *err) {
    return error_set(err, errnum, "run %s", git_client_program());
}

/* Returns the wait status. With no pidfd, only the helper's own alarm limits its time. */
static int wait_for(struct process *helper) {
    const int64_t deadline = clock_milliseconds() + (GIT_SECONDS + 1) * INT64_C(1000);
    struct pollfd exited = {.fd = helper->pidfd, .events = POLLIN};
    while (helper->pidfd >= 0) {
        int64_t left = deadline - clock_milliseconds();
        if (left <= 0) return process_kill(helper);
        if (poll(&exited, 1, (int)left) > 0) break;
    }
    return process_wait(helper, NULL);
}

static bool explain_failure(int status, int output, struct error *err) {
    char reason[sizeof err->text] = {0};
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return error_set(err, 0, "aasm-git took more than %d seconds", GIT_SECONDS);
    if (WIFSIGNALED(status)) return error_set(err, 0, "aasm-git died of signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == STATUS_INVALID && pread(output, reason, sizeof reason - 1, 0) > 0)
        return error_set(err, 0, "%s", text_printable(reason));
    return error_set(err, 0, "%s did not start; it needs libgit2 and libseccomp", git_client_program());
}

/* `*answer` gets a memfd, positioned at its start. */
static bool ask(struct git_request *request, int old_index, int *answer, struct error *err) {
    static const char *const argv[] = {"aasm-git", NULL};
    struct buffer encoded = {0};
    struct process helper;
    request->has_old_index = old_index >= 0;
    code_git_request(&(struct codec){.output = &encoded}, request);
    SCOPED_FD input = bytes_seal((struct bytes){encoded.data, encoded.length});
    if (input < 0) return cannot_run(errno, err);
    SCOPED_FD output = memfd_create("aasm-git", MFD_CLOEXEC);
    if (output < 0) return cannot_run(errno, err);
    const struct spawn_fd fds[] = {{input, STDIN_FILENO},
                                   {output, STDOUT_FILENO},
                                   {fcntl(STDERR_FILENO, F_GETFD) < 0 ? -1 : STDERR_FILENO, STDERR_FILENO},
                                   {old_index, GIT_OLD_INDEX_FD}};
    const struct spawn how = {git_client_program(), argv, .fds = fds, .fd_count = COUNT(fds),
                              .flags = SPAWN_SERVICE};
    if (access(how.path, F_OK) < 0 && errno == ENOENT)
        return error_set(err, 0, "%s is missing; install all of aasm", how.path);
    if (!spawn(&how, &helper, err)) return false;
    int status = wait_for(&helper);
    if (status) return explain_failure(status, output, err);
    if (lseek(output, 0, SEEK_SET) < 0) return cannot_run(errno, err);
    *answer = fd_take(&output);
    return true;
}

static bool ask_for_value(struct git_request *request, int old_index, struct codec *out, struct error *err) {
    SCOPED_FD answer = -1;
    struct buffer content = {0};
    if (!ask(request, old_index, &answer, err)) return false;
    if (!fd_read_all(answer, MAX_ANSWER_BYTES, &content)) return cannot_run(errno, err);
    *out = (struct codec){.input = {buffer_text(&content), content.length}};
    return true;
}

static bool finish(const struct codec *codec, struct error *err) {
    return codec_finish(codec, err) || error_wrap(err, "the answer of aasm-git");
}

bool git_query_of(const struct host_env *host_env, const char *project, struct git_query *out,
                  const char **ignore) {
    struct host_env top = *host_env;
    top.project = project;
    const struct git_repository git = git_inspect(&top);
    *out = (struct git_query){project, git.git_dir, {0}};
    *ignore = git.ignore;
    PUSH(&out->git_directories, git.git_dir);
    EACH (directory, &git.directories) PUSH(&out->git_directories, *directory);
    EACH (directory, &git.alternates) PUSH(&out->git_directories, *directory);
    return git.git_dir;
}

bool git_client_differing(const struct git_query *query, int old_index, const strings *always, strings *out,
                          struct error *err) {
    struct git_request request = {ASK_DIFFERING, .query = *query, .paths = *always};
    struct codec codec;
    strings paths = {0};
    *out = paths;
    if (!ask_for_value(&request, old_index, &codec, err)) return false;
    code_git_paths(&codec, &paths);
    if (!finish(&codec, err)) return false;
    EACH (path, &paths) {
        if (!path_within(*path, query->worktree) || path_has_dotdot(*path))
            return error_set(err, 0, "the index of %s names %s, which is outside it", query->worktree, *path);
        PUSH(out, *path);
    }
    return true;
}

int git_client_indexed_blob(const struct git_query *query, const char *path) {
    ARENA_SCOPE;
    struct git_request request = {ASK_INDEXED_BLOB, .query = *query};
    struct error err;
    int blob = -1;
    PUSH(&request.paths, path);
    return ask(&request, -1, &blob, &err) ? blob : -1;
}

bool git_client_status(const struct git_query *query, const char *ignore, struct git_status *out,
                       struct error *err) {
    struct git_request request = {ASK_STATUS, .query = *query, .ignore = ignore};
    struct codec codec;
    if (!ask_for_value(&request, -1, &codec, err)) return false;
    code_git_status(&codec, out);
    return finish(&codec, err);
}

bool git_client_ignored(const struct git_query *query, const char *ignore, const strings *directories,
                        strings *out, struct error *err) {
    struct git_request request = {ASK_IGNORED, .query = *query, .paths = *directories, .ignore = ignore};
    struct codec codec;
    if (!ask_for_value(&request, -1, &codec, err)) return false;
    code_git_paths(&codec, out);
    return finish(&codec, err);
}

bool git_client_hunks(const char *objects, const git_texts *texts, git_hunks_list *out, struct error *err) {
    struct git_request request = {ASK_HUNKS, .objects = objects, .texts = *texts};
    struct codec codec;
    *out = (git_hunks_list){0};
    if (!texts->count) return true;
    if (!ask_for_value(&request, -1, &codec, err)) return false;
    code_git_hunks(&codec, out);
    codec.damaged |= out->count != texts->count / 2;
    return finish(&codec, err);
}
