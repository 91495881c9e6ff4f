#include "backends/linux/file_mediator/redirects.h"

#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/identity.h"
#include "backends/linux/file_mediator/mediator.h"
#include "base/path.h"
#include "shim/redirect.h"

#include <unistd.h>

enum { MAX_UNREPORTED = 64 };

static bool in_use;
static struct refusal {
    enum call_kind kind;
    char *path; /* from malloc; NULL if the slot is free */
} unreported[MAX_UNREPORTED];

static const struct redirect *redirect_at(const char *path) {
    EACH (redirect, &file_mediator.plan->guard.redirects)
        if (text_equal(redirect->from, path) ||
            (redirect->kind == REDIRECT_DIRECTORY && text_equal(redirect->to, path)))
            return redirect;
    return NULL;
}

static bool stays_the_hosts(const struct redirect *redirect, const char *name) {
    return strings_contain(&file_mediator.plan->guard.host_entries, path_join(redirect->from, name));
}

/* Adds one component to a path that is "" for the root. */
static void step(struct buffer *path, const char *name, size_t length) {
    if (length == 2 && name[0] == '.' && name[1] == '.') {
        const char *slash = strrchr(path->data, '/');
        path->length = slash ? (size_t)(slash - path->data) : 0;
        path->data[path->length] = '\0';
    } else if (length != 1 || *name != '.') {
        buffer_add(path, "/", 1);
        buffer_add(path, name, length);
    }
}

struct crossing redirects_find(const char *start, const char *path, bool at_end) {
    struct buffer here = {0};
    buffer_add(&here, start, *path == '/' || !start[1] ? 0 : strlen(start));
    for (const char *at = path;;) {
        const struct redirect *redirect = redirect_at(here.data);
        bool on_host = redirect && text_equal(here.data, redirect->from);
        const struct crossing crossing = {redirect,
                                          !redirect ? NULL
                                          : on_host ? redirect->to
                                                    : redirect->from,
                                          (size_t)(at - path)};
        size_t before = here.length;
        at += strspn(at, "/");
        if (!*at) return at_end && on_host ? crossing : (struct crossing){0};
        size_t length = strcspn(at, "/");
        step(&here, at, length);
        at += length;
        if (redirect && redirect->kind == REDIRECT_DIRECTORY && here.length > before &&
            stays_the_hosts(redirect, here.data + before + 1) != on_host)
            return crossing;
    }
}

bool redirects_prepare(const struct redirect *redirect) {
    static bool asked;
    if (redirect->kind == REDIRECT_DIRECTORY) {
        if (file_mediator.plan->capabilities && access(redirect->to, F_OK) == 0) return true;
        AS_INIT;
        if (mkdir(redirect->to, S_IRWXU) == 0) chmod(redirect->to, S_ISVTX | ACCESSPERMS);
        return true;
    }
    if (redirect->kind == REDIRECT_SETTINGS) return true;
    if (!asked) client_ask(client_request(REQUEST_USER_DATABASE, "", NULL), NULL);
    asked = true;
    return access(redirect->to, F_OK) == 0;
}

const char *redirects_reverse(const char *path) {
    EACH (redirect, &file_mediator.plan->guard.redirects)
        if (redirect->kind != REDIRECT_SETTINGS && path_within(path, redirect->to))
            return text_format("%s%s", redirect->from, path + strlen(redirect->to));
    return NULL;
}

const char *redirects_original_file(const char *path) {
    EACH (redirect, &file_mediator.plan->guard.redirects)
        if (redirect->kind == REDIRECT_USER_DATABASE && text_equal(path, redirect->to)) return redirect->from;
    return NULL;
}

void redirects_note(const struct call *call) {
    const char *path = call->kind < CALL_STAT ? call->target.path : NULL;
    EACH (redirect, &file_mediator.plan->guard.redirects)
        in_use |= path && redirect->kind == REDIRECT_DIRECTORY &&
                  (path_within(path, redirect->to) || text_equal(path, redirect->from));
}

bool redirects_in_use(void) { return in_use; }

static void report(struct refusal *refusal) {
    static const char *const names[] = {[CALL_CHDIR] = "chdir",
                                        [CALL_EXEC] = "execve",
                                        [CALL_BIND] = "bind",
                                        [CALL_CONNECT] = "connect",
                                        [CALL_WATCH] = "inotify_add_watch"};
    if (!refusal->path) return;
    const char *known = redirects_reverse(refusal->path);
    struct guard_request *request =
        client_request(REQUEST_NOT_REDIRECTED, known ? known : refusal->path, names[refusal->kind]);
    request->action = refusal->kind == CALL_EXEC ? ON_EXEC : ON_READ;
    client_send(request);
    free(refusal->path);
    refusal->path = NULL;
}

int redirects_refuse(const struct call *call, const char *real_path) {
    static size_t count;
    struct refusal *slot = &unreported[count++ % MAX_UNREPORTED];
    report(slot);
    *slot = (struct refusal){call->kind, strdup(real_path)};
    return REDIRECT_ERRNO;
}

void redirects_withdraw(const char *real_path) {
    for (struct refusal *refusal = unreported; refusal < unreported + MAX_UNREPORTED; refusal++) {
        if (!refusal->path || !text_equal(refusal->path, real_path)) continue;
        free(refusal->path);
        refusal->path = NULL;
        return;
    }
}

void redirects_report(void) {
    ARENA_SCOPE;
    for (size_t i = 0; i < MAX_UNREPORTED; i++) report(&unreported[i]);
}
