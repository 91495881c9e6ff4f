/* Calls that only the kernel can make for the program. shim/redirect.h says how they reach a redirected path.
 */
#include "backends/linux/file_mediator/calls/calls.h"
#include "backends/linux/file_mediator/judge.h"
#include "backends/linux/file_mediator/redirects.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "shim/redirect.h"

#include <fcntl.h>

#define BLANKS " \t"

struct script {
    const char *interpreter; /* NULL if the file is no script that the program may run */
    const char *argument;    /* or "" */
};

/* As the kernel's binfmt_script reads it. A Landlock domain of the caller's own may not let it read the file.
 */
static struct script script_of(const struct call *call) {
    const struct target *target = &call->target;
    char line[MAX_INTERPRETER_LINE] = "";
    if (call->landlock_domain || target->errnum || !S_ISREG(target->status.st_mode) || is_special(target) ||
        judge_reading(target).verdict || access(path_of_fd(target->file), X_OK) < 0)
        return (struct script){0};
    SCOPED_FD fd = reopen_fd(target->file, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || read(fd, line, sizeof line - 1) < 0 || !text_after(line, "#!")) return (struct script){0};
    size_t end = strcspn(line, "\n");
    while (strchr(BLANKS, line[end - 1])) end--;
    line[end] = '\0';
    const char *name = line + 2 + strspn(line + 2, BLANKS), *after = name + strcspn(name, BLANKS);
    if (!*name) return (struct script){0};
    return (struct script){text_slice(name, (size_t)(after - name)),
                           text_format("%s", after + strspn(after, BLANKS))};
}

/* As a virtualenv's scripts have, if it lies in /tmp. */
static bool has_redirected_interpreter(const struct call *call) {
    const char *interpreter = redirects_in_use() ? script_of(call).interpreter : NULL;
    if (!interpreter) return false;
    const struct target target = resolve_target(call, AT_FDCWD, interpreter, LOOKUP_FOLLOW);
    return target.redirected && target.status.st_mode;
}

int call_through_shim(struct call *call) {
    const struct target *target = &call->target;
    if (!target->redirected && !(call->kind == CALL_EXEC && has_redirected_interpreter(call)))
        return CONTINUE;
    if (target->errnum || !target->path) return target->errnum ? target->errnum : EACCES;
    mode_t mode = target->status.st_mode;
    if (call->kind == CALL_BIND ? mode : !mode) return mode ? EADDRINUSE : ENOENT;
    if (call->kind == CALL_CHDIR && !S_ISDIR(mode)) return ENOTDIR;
    if (call->kind == CALL_EXEC && (!S_ISREG(mode) || access(path_of_fd(target->file), X_OK) < 0))
        return EACCES;
    return redirects_refuse(call, target->path);
}

bool is_question_of_shim(const struct call *call) {
    return text_equal(call->text, ATTRIBUTE_REAL_PATH) || text_equal(call->text, ATTRIBUTE_INTERPRETER);
}

int answer_shim(const struct call *call) {
    const struct target *target = &call->target;
    struct buffer answer = {0};
    if (target->errnum || !target->path) return ENODATA;
    if (text_equal(call->text, ATTRIBUTE_REAL_PATH)) {
        if (target->redirected) buffer_add(&answer, target->path, strlen(target->path) + 1);
    } else if (target->redirected || has_redirected_interpreter(call)) {
        const struct script script = script_of(call);
        if (script.interpreter) buffer_add(&answer, script.interpreter, strlen(script.interpreter) + 1);
        if (script.interpreter && *script.argument)
            buffer_add(&answer, script.argument, strlen(script.argument) + 1);
    }
    if (!answer.length) return ENODATA;
    int result = answer_with_bytes(call, answer.data, (ssize_t)answer.length);
    if (result == ANSWERED) redirects_withdraw(target->path);
    return result;
}
