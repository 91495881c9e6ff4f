#include "backends/linux/file_mediator/recording.h"

#include "backends/linux/file_mediator/admit.h"
#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/hard_links.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/views.h"
#include "backends/linux/file_mediator/writers.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>

/* A path whose first content needs no more saving. */
struct settled {
    const char *path;
    uint32_t linked_object; /* if that is a hard link to the inode that was there; or NO_OBJECT */
    uint64_t inode;
};

/* What a call does to the content at a path. */
enum effect { KEEPS_CONTENT, MAY_CHANGE_CONTENT, DROPS_NAME };

static void *settled_paths;
static int log_file = -1;
/* These two last for one call. */
static struct arena call_arena;
static strings touched;
static struct buffer unwritten;
static const char *problem;

static const struct recording_plan *plan(void) { return &file_mediator.plan->guard.recording; }

static bool is_recorded(const char *path) {
    const char *git = plan()->git_directory;
    return path && (path_within(path, plan()->project) || (*git && path_within(path, git))) &&
           !views_top_of(path);
}

static int compare_settled(const void *left, const void *right) {
    return strcmp(((const struct settled *)left)->path, ((const struct settled *)right)->path);
}

static struct settled *find_settled(const char *path) {
    struct settled **found = tfind(&(struct settled){.path = path}, &settled_paths, compare_settled);
    return found ? *found : NULL;
}

static void settle(const char *path, uint32_t linked_object, uint64_t inode) {
    ARENA_USE(NULL);
    struct settled *entry = NEW(struct settled);
    *entry = (struct settled){text_slice(path, strlen(path)), linked_object, inode};
    if (!tsearch(entry, &settled_paths, compare_settled)) arena_exhausted();
}

static void add_record(struct log_record record) {
    ARENA_USE(&call_arena);
    code_log_record(&(struct codec){.output = &unwritten}, &record);
}

static void on_inode(enum log_kind kind, const struct stat *status) {
    add_record((struct log_record){kind, .mark = file_mark_of(status)});
}

static int failed(int errnum, const char *why) {
    problem = why;
    return errnum;
}

/* A record that is cut short would hide those that follow, so it is taken back. */
static int write_records(void) {
    int received = -1;
    if (!unwritten.length) return 0;
    const struct guard_reply *reply =
        log_file < 0 ? client_ask(client_request(REQUEST_CHANGE_LOG, "", NULL), &received) : NULL;
    if (reply && reply->errnum) return failed(reply->errnum, reply->text);
    if (reply && (log_file = fcntl(received, F_DUPFD_CLOEXEC, 0)) < 0) return errno;
    ssize_t written = write(log_file, unwritten.data, unwritten.length);
    if (written == (ssize_t)unwritten.length) return unwritten.length = 0, 0;
    int errnum = written < 0 ? errno : ENOSPC;
    if (written > 0 && ftruncate(log_file, lseek(log_file, 0, SEEK_END) - written) < 0) errnum = errno;
    return failed(errnum, text_format("the change cannot be logged: %s; make room in the state directory",
                                      strerror(errnum)));
}

static int ask_to_save(const char *path, enum save_method method, uint32_t *object) {
    struct guard_request *request = client_request(REQUEST_SAVE, path, NULL);
    request->mode = method;
    request->object = *object;
    const struct guard_reply *reply = client_ask(request, NULL);
    if (!reply->errnum) *object = reply->object;
    return reply->errnum ? failed(reply->errnum, reply->text) : 0;
}

static int unshare_object(struct settled *entry) {
    int errnum = ask_to_save(entry->path, SAVE_UNSHARE, &entry->linked_object);
    if (!errnum) entry->linked_object = NO_OBJECT;
    return errnum;
}

/* Around an exchange of a directory and a symlink, a path leads through that symlink, and is then absent. */
static bool read_mark(struct log_record *record) {
    SCOPED_FD parent = fd_open_exact(AT_FDCWD, path_parent(record->path));
    record->link = "";
    if (parent < 0) return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    return file_mark_read(parent, path_name(record->path), &record->mark, &record->link);
}

/* The call will be refused. A change to such a file meanwhile is the host's, as when aasm logs that refusal.
 */
static bool is_read_only(const char *path) {
    const struct judgement judgement =
        judge_change((struct change){CHANGE_CONTENT, path, S_IFREG, NULL, NULL});
    return judgement.verdict == VERDICT_READ_ONLY && judgement.rule && !judgement.rule->git_control &&
           judgement.rule->kind == GUARD_READ_ONLY;
}

/* `object` is NO_OBJECT unless the same content has just been saved under another name. */
static int note_before(const char *path, enum effect effect, uint32_t *object) {
    struct log_record record = {LOG_BEFORE, .path = path};
    struct settled *entry = find_settled(path);
    if (!read_mark(&record)) return errno;
    if (!entry && S_ISREG(record.mark.mode) && is_read_only(path)) return 0;
    bool is_file = S_ISREG(record.mark.mode), saves = !entry && is_file && effect != KEEPS_CONTENT,
         links = saves && effect == DROPS_NAME && record.mark.links == 1;
    int errnum = saves && !*object ? ask_to_save(path, links ? SAVE_LINK : SAVE_COPY, object)
                 : entry && entry->linked_object && entry->inode == record.mark.inode ? unshare_object(entry)
                                                                                      : 0;
    if (errnum) return errnum;
    record.object = saves ? *object : NO_OBJECT;
    if (saves || (!entry && !is_file)) settle(path, links ? *object : NO_OBJECT, record.mark.inode);
    add_record(record);
    ARENA_USE(&call_arena);
    PUSH(&touched, text_slice(path, strlen(path)));
    return 0;
}

static int touch_other_names(const char *path, const struct stat *status, enum effect effect,
                             uint32_t object) {
    const strings names = hard_links_of(plan()->project, status);
    int errnum = 0;
    EACH (name, &names)
        if (!errnum && !text_equal(*name, path) && is_recorded(*name))
            errnum = note_before(*name, effect, &object);
    return errnum;
}

/* What changes through one name of a file changes at all its names. A name that goes is linked to the others
 * again if it is restored. A file that the program brought here had all its names saved then. */
static int touch(const char *path, const struct stat *status, enum effect effect) {
    uint32_t object = NO_OBJECT;
    const struct settled *entry = find_settled(path);
    bool is_shared =
        S_ISREG(status->st_mode) && status->st_nlink > 1 && (!entry || entry->inode == status->st_ino);
    int errnum = is_recorded(path) ? note_before(path, effect, &object) : 0;
    return errnum || !is_shared
               ? errnum
               : touch_other_names(path, status, effect == DROPS_NAME ? KEEPS_CONTENT : effect, object);
}

/* A directory that cannot be listed is left for the guard, which refuses to move it. */
static int touch_moved(const char *from, const char *to) {
    struct stat status = {0}, replaced = {0};
    strings names = {0};
    if (lstat(from, &status) < 0) return 0;
    int errnum = touch(from, &status, MAY_CHANGE_CONTENT);
    if (!errnum && is_recorded(to))
        errnum = touch(to, lstat(to, &replaced) == 0 ? &replaced : &(struct stat){0}, DROPS_NAME);
    if (errnum || !S_ISDIR(status.st_mode) || path_within(to, from) ||
        !directory_names(from, SIZE_MAX, &names))
        return errnum;
    EACH (name, &names)
        if (!errnum) errnum = touch_moved(path_join(from, *name), path_join(to, *name));
    return errnum;
}

static bool is_named(const struct target *target) {
    return !target->errnum && target->path && !target->foreign && !target->deleted;
}

/* Writes to a file that has had no name, or one outside the project, are not followed, so none counts as the
 * host's. */
static void note_crossing(const struct target *source, const struct target *target) {
    if (S_ISREG(source->status.st_mode) &&
        (is_named(source) && is_recorded(source->path)) != is_recorded(target->path))
        on_inode(LOG_UNFOLLOWED, &source->status);
}

static int touch_renamed(const struct call *call) {
    const struct target *source = &call->source, *target = &call->target;
    if (!is_named(source) || !is_named(target) || (!is_recorded(source->path) && !is_recorded(target->path)))
        return 0;
    note_crossing(source, target);
    int errnum = call->flags & RENAME_EXCHANGE ? touch(target->path, &target->status, MAY_CHANGE_CONTENT) : 0;
    if (!errnum && call->flags & RENAME_EXCHANGE) errnum = touch_moved(target->path, source->path);
    return errnum ? errnum : touch_moved(source->path, target->path);
}

/* A descriptor of a deleted name still leads to the inode, which the store may have linked, and which may
 * have other names. */
static int release_deleted(struct target *target) {
    if (target->errnum || !target->deleted || !target->path || !S_ISREG(target->status.st_mode)) return 0;
    struct settled *entry = find_settled(target->path);
    if (entry && entry->linked_object && entry->inode == target->status.st_ino) {
        int errnum = unshare_object(entry);
        if (errnum || fstat(target->file, &target->status) < 0) return errnum ? errnum : errno;
    }
    if (!target->status.st_nlink) return 0;
    on_inode(LOG_UNFOLLOWED, &target->status);
    return touch_other_names("", &target->status, MAY_CHANGE_CONTENT, NO_OBJECT);
}

static bool opens_to_change(const struct call *call) {
    mode_t mode = call->target.status.st_mode;
    if (call->flags & O_PATH) return false;
    return mode ? S_ISREG(mode) && call->flags & (O_ACCMODE | O_TRUNC) : call->flags & O_CREAT;
}

static int touch_paths(struct call *call) {
    const struct target *source = &call->source, *target = &call->target;
    int errnum = release_deleted(&call->target);
    if (!errnum) errnum = release_deleted(&call->source);
    if (errnum || call->kind == CALL_RENAME) return errnum ? errnum : touch_renamed(call);
    if (call->kind == CALL_LINK && is_named(target)) note_crossing(source, target);
    if (call->kind == CALL_LINK && is_named(source) && area_of(source->path))
        errnum = touch(source->path, &source->status, MAY_CHANGE_CONTENT);
    if (errnum || !is_named(target) || !area_of(target->path)) return errnum;
    /* Extended attributes are saved with the content. */
    bool changes_content = call->kind == CALL_OPEN || call->kind == CALL_TRUNCATE ||
                           call->kind == CALL_SETXATTR || call->kind == CALL_REMOVEXATTR;
    if (call->kind != CALL_UNLINK && target->status.st_nlink > 1 && !is_recorded(target->path))
        on_inode(LOG_UNFOLLOWED, &target->status);
    if (call->kind == CALL_UNLINK && !target->status.st_mode) return 0;
    return touch(target->path, &target->status,
                 changes_content             ? MAY_CHANGE_CONTENT
                 : call->kind == CALL_UNLINK ? DROPS_NAME
                                             : KEEPS_CONTENT);
}

int recording_before(struct call *call) {
    if (!*plan()->project || call->kind >= CALL_CHDIR || (call->kind == CALL_OPEN && !opens_to_change(call)))
        return 0;
    problem = NULL;
    writers_catch_up(on_inode);
    int errnum = touch_paths(call);
    if (!errnum && touched.count) errnum = write_records();
    if (!problem) return errnum;
    admit_refuse(call, call->target.path ? call->target.path : plan()->project, &(struct judgement){0},
                 problem);
    return errnum == ENOSPC || errnum == EDQUOT ? errnum : EACCES;
}

int recording_add_path(const char *path) {
    if (!*plan()->project || !is_recorded(path) || strings_contain(&touched, path)) return 0;
    int errnum = note_before(path, MAY_CHANGE_CONTENT, &(uint32_t){NO_OBJECT});
    return errnum ? errnum : write_records();
}

/* Records that cannot be written wait, and no change is made until they have been. */
void recording_after(void) {
    if (!touched.count && !unwritten.length) return;
    EACH (path, &touched) {
        ARENA_SCOPE;
        struct log_record record = {LOG_AFTER, .path = *path};
        struct settled *entry = find_settled(*path);
        if (!read_mark(&record)) continue;
        if (entry && entry->linked_object && record.mark.mode && entry->inode == record.mark.inode)
            unshare_object(entry);
        add_record(record);
    }
    touched = (strings){0};
    if (log_file < 0 || write_records()) return;
    unwritten = (struct buffer){0};
    arena_free(&call_arena);
}

void recording_note_writer(int fd) {
    if (*plan()->project && !plan()->is_staged) writers_add(fd, touched.count, on_inode);
}

bool recording_catch_up(void) {
    if (log_file < 0) return false;
    ARENA_SCOPE;
    bool any_open = writers_catch_up(on_inode);
    recording_after();
    return any_open;
}
