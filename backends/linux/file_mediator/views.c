#include "backends/linux/file_mediator/views.h"

#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/git/ignore.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>

enum { MAX_VIEWS = 1024 };

struct view {
    char *path; /* NULL in a free slot */
    dev_t device;
    ino_t inode; /* 0 until the supervisor has been asked */
    bool mounted, removed, host_has_it;
};

static struct view views[MAX_VIEWS];
static size_t slots_used;

#define EACH_VIEW(view) for (struct view *view = views; (view) < views + slots_used; (view)++)

static struct view *find(const char *path) {
    EACH_VIEW(view)
    if (view->path && view->mounted && path_within(path, view->path)) return view;
    return NULL;
}

const char *views_top_of(const char *path) {
    const struct view *view = find(path);
    return view ? text_format("%s", view->path) : NULL;
}

enum views_beneath views_beneath(const char *directory) {
    enum views_beneath found = VIEWS_NONE;
    EACH_VIEW(view)
    if (view->path && view->mounted && path_within(view->path, directory) && found != VIEWS_OF_HOST_PATHS)
        found = view->host_has_it ? VIEWS_OF_HOST_PATHS : VIEWS_OF_NEW_PATHS;
    return found;
}

/* A call has two paths, so the slot that was given out last is not given out again at once. */
static struct view *add(const char *path) {
    static const struct view *latest;
    struct view *view = views;
    while (view < views + slots_used && (view->mounted || view == latest)) view++;
    if (view == views + MAX_VIEWS) return NULL;
    if (view == views + slots_used) slots_used++;
    free(view->path);
    *view = (struct view){.path = strdup(path)};
    if (!view->path) arena_exhausted();
    latest = view;
    return view;
}

/* No mount can make a path absent. A socket stands in for a removed file, and git is told to pass over it. */
static void list_removed_files(void) {
    strings removed = {0};
    struct stat status;
    EACH_VIEW(view)
    if (view->mounted && lstat(view->path, &status) == 0 && S_ISSOCK(status.st_mode))
        PUSH(&removed, view->path);
    git_ignore_removed(&removed);
}

static int ask(struct view *view, enum guard_request_kind kind, mode_t mode, const char *link,
               const char **why) {
    struct guard_request *request = client_request(kind, view->path, link);
    bool was_removed = view->removed && view->mounted;
    request->mode = mode;
    request->is_mounted = view->mounted;
    const struct guard_reply *reply = client_ask(request, NULL);
    if (reply->errnum) {
        *why = text_format("no version of it can be held: %s", reply->text);
        return reply->errnum;
    }
    *view = (struct view){
        view->path,        reply->device, reply->inode, reply->mounted, reply->removed || !reply->mounted,
        reply->host_has_it};
    if (was_removed != (view->removed && view->mounted)) list_removed_files();
    return 0;
}

/* The kernel unmounts a view when the host replaces the path, so it is told by its inode, once it is open. */
static int open_top(const struct view *view, struct stat *status) {
    int fd = keep_fd(fd_open_exact(AT_FDCWD, view->path));
    bool is_view =
        fd >= 0 && fstat(fd, status) == 0 && status->st_dev == view->device && status->st_ino == view->inode;
    return is_view ? fd : -1;
}

static int point_at_top(struct view *view, struct target *target) {
    *target = (struct target){
        .path = target->path, .name = target->name, .directory = -1, .file = -1, .view = view};
    if (view->removed) return 0;
    target->file = open_top(view, &target->status);
    return target->file < 0 ? ESTALE : 0;
}

static int point_beneath(const struct view *view, struct target *target) {
    struct stat status;
    const char *parent = path_parent(target->path) + strlen(view->path);
    int top = open_top(view, &status),
        directory = top >= 0 && *parent ? keep_fd(fd_open_exact(top, parent + 1)) : top;
    if (directory < 0) return top < 0 ? ESTALE : errno;
    *target = (struct target){.path = target->path,
                              .name = target->directory < 0 ? path_name(target->path) : target->name,
                              .directory = directory};
    target->file = keep_fd(openat(directory, path_name(target->path), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (target->file < 0) return errno == ENOENT ? 0 : errno;
    return fstat(target->file, &target->status) == 0 ? 0 : errno;
}

static bool holds_a_lifted_path(const struct guard_rule *rule, const char *directory) {
    if (!rule) return false;
    EACH (lifted, &rule->lifted)
        if (pattern_match(lifted, directory).may_hold) return true;
    return false;
}

/* A whole directory is best, since names can then come and go in it. If it is too large, or holds a path that
 * the host is to see, the view starts further down. */
static int make(const struct judgement *judgement, const char *path, struct view **out, const char **why) {
    for (const char *end = path + strlen(judgement->root);; end = strchrnul(end + 1, '/')) {
        const char *top = text_slice(path, (size_t)(end - path));
        if (*end && (holds_a_lifted_path(judgement->rule, top) || views_beneath(top))) continue;
        if (!(*out = add(top))) {
            *why = text_format("a run can hold versions of at most %d paths", MAX_VIEWS);
            return ENOSPC;
        }
        int errnum = ask(*out, REQUEST_VIEW_OPEN, 0, NULL, why);
        if (errnum != EFBIG || !*end) return errnum;
    }
}

int views_enter(const struct judgement *judgement, struct target *target, const char **why) {
    struct view *view = find(target->path);
    struct stat status;
    int errnum = 0;
    if (!view)
        errnum = make(judgement, target->path, &view, why);
    else if (open_top(view, &status) < 0)
        errnum = ask(view, REQUEST_VIEW_OPEN, 0, NULL, why);
    if (errnum) return errnum;
    *why = NULL;
    if (text_equal(view->path, target->path)) return point_at_top(view, target);
    if (!view->mounted) return ENOENT;
    /* A removed directory still shows, so a program will not have made it again. */
    if (view->removed) errnum = ask(view, REQUEST_VIEW_REPLACE, S_IFDIR | 0755, NULL, why);
    return errnum ? errnum : point_beneath(view, target);
}

/* The supervisor may have rights that the program lacks. */
int views_replace(struct target *target, mode_t mode, const char *link, const char **why) {
    if (access(path_parent(target->path), W_OK) < 0) return errno;
    int errnum = ask(target->view, REQUEST_VIEW_REPLACE, mode, link, why);
    return errnum ? errnum : point_at_top(target->view, target);
}

int views_drop(const char *path) {
    struct view *view = find(path);
    const char *why = NULL;
    return view && text_equal(view->path, path) ? ask(view, REQUEST_VIEW_DROP, 0, NULL, &why) : 0;
}

void views_begin(void) {
    EACH (path, &file_mediator.plan->guard.views) {
        struct view *view = add(*path);
        if (view) view->mounted = view->host_has_it = true;
    }
    if (slots_used) list_removed_files();
}
