/* aasm-git: answers one request of git_protocol.h. A separate program, because libgit2 parses what a job
 * wrote, and so that aasm does not load it at every start. */
#include "backends/changes/git/helper.h"
#include "base/fd.h"

static bool read_request(struct git_request *request, struct error *err) {
    struct codec codec = {0};
    if (!bytes_unseal(STDIN_FILENO, &codec.input, err)) return false;
    code_git_request(&codec, request);
    return codec_finish(&codec, err);
}

static bool start_libgit2(struct error *err) {
    static const int levels[] = {GIT_CONFIG_LEVEL_PROGRAMDATA, GIT_CONFIG_LEVEL_SYSTEM, GIT_CONFIG_LEVEL_XDG,
                                 GIT_CONFIG_LEVEL_GLOBAL};
    if (git_libgit2_init() < 0) return libgit2_failed("start libgit2", err);
    for (size_t i = 0; i < COUNT(levels); i++)
        if (git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, levels[i], "") < 0)
            return libgit2_failed("turn off the user's git config", err);
    return true;
}

static bool answer(struct buffer *out, struct error *err) {
    struct git_request request = {0};
    if (!read_request(&request, err)) return error_wrap(err, "the request to aasm-git");
    if (!confine_to(&request, err)) return error_wrap(err, "aasm-git cannot confine itself");
    if (!start_libgit2(err)) return false;
    switch ((enum git_question)request.question) {
    case ASK_DIFFERING: return answer_differing(&request, out, err);
    case ASK_INDEXED_BLOB: return answer_indexed_blob(&request, out, err);
    case ASK_STATUS: return answer_status(&request, out, err);
    case ASK_IGNORED: return answer_ignored(&request, out, err);
    case ASK_HUNKS: return answer_hunks(&request, out, err);
    }
    return error_set(err, 0, "aasm-git does not know question %u", request.question);
}

/* It ends with _exit, since the libraries' exit handlers would make calls that it no longer may. */
int main(void) {
    struct buffer out = {0};
    struct error err;
    alarm(GIT_SECONDS);
    if (answer(&out, &err)) _exit(fd_write_all(STDOUT_FILENO, out.data, out.length) ? 0 : STATUS_REFUSED);
    _exit(fd_write_all(STDOUT_FILENO, err.text, strlen(err.text)) ? STATUS_INVALID : STATUS_REFUSED);
}
