#include "backends/linux/file_mediator/git/denied_file.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/git/ignore.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/format/git_config.h"
#include "base/path.h"

#include <fcntl.h>

/* Only to read its patterns does git open the file with O_NOFOLLOW, so what it hashes is the real content. */
int git_serve_ignore_file(const struct call *call) {
    const struct target *target = &call->target;
    struct buffer lines = {0}, text = {0};
    strings names = {0};
    if (!(call->flags & O_NOFOLLOW) || !target->path || !text_equal(path_name(target->path), ".gitignore"))
        return 0;
    const char *directory = path_parent(target->path);
    if (!caller_is_git(call) || !directory_names(directory, SIZE_MAX, &names)) return 0;
    EACH (name, &names) {
        const char *line = judge_read(path_join(directory, *name)).verdict ? git_ignore_line(*name) : NULL;
        if (line) buffer_printf(&lines, "%s", line);
    }
    if (!lines.length) return 0;
    SCOPED_FD real = S_ISREG(target->status.st_mode) ? reopen_fd(target->file, O_RDONLY) : -1;
    if (target->status.st_mode && (real < 0 || !fd_read_all(real, (size_t)MAX_GIT_FILE_BYTES << 6, &text)))
        return 0;
    buffer_printf(&text, "\n%s", lines.data);
    SCOPED_FD copy = bytes_seal((struct bytes){text.data, text.length});
    return answer_with_fd(call, copy < 0 ? -1 : reopen_fd(copy, O_RDONLY));
}

int git_open_denied(const struct call *call, const struct judgement *denial) {
    const struct target *target = &call->target;
    int blob = -1;
    if (call->action != ON_READ || !S_ISREG(target->status.st_mode) || !caller_is_git(call))
        return admit_refuse(call, target->path, denial, NULL);
    client_ask(client_request(REQUEST_INDEXED_BLOB, target->path, NULL), &blob);
    if (blob >= 0) return answer_with_fd(call, reopen_fd(blob, O_RDONLY));
    return admit_refuse(call, target->path, denial,
                        "git cannot tell whether it has changed. If it is tracked, commit the host's change "
                        "first, or run git update-index --assume-unchanged on it");
}
