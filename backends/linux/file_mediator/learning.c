#include "backends/linux/file_mediator/learning.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/caller.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/resolve.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>

enum { RECENT_SLOTS = 1024, RECENT_PATH_BYTES = 254 };
/* The kernel's limits: BINPRM_BUF_SIZE, and the depth in exec_binprm. */
enum { PROGRAM_HEAD_BYTES = 256, MAX_INTERPRETERS = 5, MAX_PROGRAM_HEADERS = 64 };

/* The order of creations and removals matters, so those are always sent. */
static bool is_repeat(enum use_kind kind, bool exists, const char *path) {
    static struct {
        uint8_t kind, exists;
        char path[RECENT_PATH_BYTES];
    } recent[RECENT_SLOTS];
    if (kind > USE_WRITE || strlen(path) >= RECENT_PATH_BYTES) return false;
    __typeof__(*recent) *slot = &recent[(text_hash(path) + kind) % RECENT_SLOTS];
    if (slot->kind == kind && slot->exists == exists && text_equal(slot->path, path)) return true;
    slot->kind = (uint8_t)kind;
    slot->exists = exists;
    snprintf(slot->path, sizeof slot->path, "%s", path);
    return false;
}

static bool is_ours(enum use_kind kind, const char *path) {
    const char *rundir = file_mediator.plan->guard.rundir;
    if (kind == USE_LOOK_AT_DIRECTORY && path_within(rundir, path)) return true;
    return (*rundir && path_within(path, rundir)) || area_is_private(path);
}

/* Until the program has started, the supervisor does not read, and a long PATH would fill the channel. */
static void note_absent(enum use_kind kind, const char *path) {
    if (kind >= USE_READ && kind != USE_REMOVE && file_mediator.program_started &&
        !is_repeat(kind, false, path))
        client_send_use(&(struct path_use){kind, OUTLOOK_FAILS, path});
}

/* An owner can change a file's metadata whatever its mode. */
static enum use_outlook outlook_of(enum use_kind kind, const struct target *target) {
    if (kind < USE_READ || kind == USE_CONNECT) return OUTLOOK_SUCCEEDS;
    const char *path = kind > USE_WRITE ? path_parent(target->path) : target->path;
    uint32_t right = kind >= USE_WRITE  ? RIGHT_WRITE_FILE
                     : kind == USE_LIST ? RIGHT_READ_DIR
                                        : RIGHT_READ_FILE;
    if (faccessat(AT_FDCWD, path, kind >= USE_WRITE ? W_OK : R_OK, AT_EACCESS) < 0) {
        bool may_set_metadata = kind == USE_WRITE && errno == EACCES && target->status.st_uid == geteuid();
        if (!may_set_metadata && (kind != USE_READ || faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) < 0))
            return OUTLOOK_FAILS;
    }
    return area_rights(path) & right ? OUTLOOK_SUCCEEDS : OUTLOOK_NO_RULE;
}

static void note_symlink(enum use_kind purpose, const char *path) {
    enum use_kind kind = purpose < USE_READ ? USE_LOOK_AT_SYMLINK : USE_SYMLINK;
    if (!is_repeat(kind, true, path) && !is_ours(kind, path))
        client_send_use(&(struct path_use){kind, OUTLOOK_SUCCEEDS, path});
}

static bool is_inherited(const struct target *target) {
    return target->directory < 0 && area_is_inherited(&target->status, false, false);
}

static void note_target(enum use_kind kind, const struct target *target) {
    mode_t mode = target->status.st_mode;
    if (target->errnum || !target->path || target->deleted || target->foreign || is_inherited(target)) return;
    EACH (link, &target->links) note_symlink(kind, *link);
    if (S_ISLNK(mode) && kind == USE_WRITE) kind = USE_REMOVE;
    if (S_ISLNK(mode) && kind < USE_WRITE) {
        note_symlink(kind, target->path);
        return;
    }
    if (!mode && kind != USE_CREATE && kind != USE_MKDIR) {
        note_absent(kind, target->path);
        return;
    }
    if (S_ISDIR(mode) && kind == USE_READ) kind = USE_LIST;
    if (S_ISDIR(mode) && kind == USE_LOOK_AT_FILE) kind = USE_LOOK_AT_DIRECTORY;
    if (!is_repeat(kind, true, target->path) && !is_ours(kind, target->path))
        client_send_use(&(struct path_use){kind, outlook_of(kind, target), target->path});
}

static const char *loader_of(int file, const ElfW(Ehdr) * header) {
    ElfW(Phdr) segments[MAX_PROGRAM_HEADERS];
    char path[PATH_MAX] = "";
    ssize_t got = pread(file, segments, sizeof segments, (off_t)header->e_phoff);
    for (size_t i = 0; got > 0 && i < header->e_phnum && i < (size_t)got / sizeof *segments; i++)
        if (segments[i].p_type == PT_INTERP &&
            pread(file, path, sizeof path - 1, (off_t)segments[i].p_offset) > 0)
            break;
    return text_format("%s", path);
}

/* "" if it has none. */
static const char *interpreter_of(const struct target *program) {
    union {
        char text[PROGRAM_HEAD_BYTES];
        ElfW(Ehdr) elf;
    } head = {""};
    if (program->errnum || !S_ISREG(program->status.st_mode) || !(program->status.st_mode & 0111)) return "";
    SCOPED_FD file = reopen_fd(program->file, O_RDONLY | O_NONBLOCK);
    if (file < 0 || read(file, head.text, sizeof head.text - 1) < 0) return "";
    if (text_after(head.text, ELFMAG)) return loader_of(file, &head.elf);
    if (!text_after(head.text, "#!")) return "";
    const char *name = head.text + 2 + strspn(head.text + 2, " \t");
    return text_slice(name, strcspn(name, " \t\n"));
}

/* The kernel opens these itself, with no call that could be trapped. */
static void note_interpreters(const struct call *call) {
    struct target program = call->target;
    for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
        const char *interpreter = interpreter_of(&program);
        if (!*interpreter) return;
        program = resolve_target(call, AT_FDCWD, interpreter, LOOKUP_FOLLOW);
        note_target(USE_READ, &program);
    }
}

/* Making what exists already fails, and so is only a look, as in `mkdir -p`. */
static enum use_kind kind_of(const struct call *call) {
    bool exists = call->target.status.st_mode;
    switch (call->kind) {
    case CALL_OPEN:
        if (call->flags & O_PATH || (exists && (call->flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)))
            return USE_LOOK_AT_FILE;
        if (!exists && call->flags & O_CREAT) return USE_CREATE;
        return call->flags & (O_ACCMODE | O_TRUNC) ? USE_WRITE : USE_READ;
    case CALL_MKDIR: return exists ? USE_LOOK_AT_FILE : USE_MKDIR;
    case CALL_MKNOD:
    case CALL_SYMLINK:
    case CALL_LINK:
    case CALL_BIND: return exists ? USE_LOOK_AT_FILE : USE_CREATE;
    case CALL_RENAME: return exists ? USE_REMOVE : USE_CREATE;
    case CALL_UNLINK: return USE_REMOVE;
    case CALL_EXEC:
    case CALL_WATCH: return USE_READ;
    case CALL_CONNECT: return USE_CONNECT;
    default: return call->action == ON_WRITE ? USE_WRITE : USE_LOOK_AT_FILE;
    }
}

/* A directory on the way is absent, or the caller is not dumpable. */
static void note_unresolved(const struct call *call, enum use_kind kind) {
    const struct call_glance glance = call_glance(call);
    if (!glance.path || (call->target.errnum == ENOENT && kind < USE_READ)) return;
    const char *path = caller_string(call, glance.path);
    bool is_unknown = path ? call->target.is_too_deep : errno == EACCES || errno == EPERM;
    if (is_unknown && notif_is_waiting(&call->notif))
        client_send_use(&(struct path_use){USE_UNKNOWN, .path = ""});
    if (!path || !*path || is_unknown) return;
    const char *start = *path == '/' ? "/" : resolve_descriptor(call, glance.directory).path;
    if (start) note_absent(kind, path_join(start, path));
}

void learning_note(const struct call *trapped, bool is_starting) {
    ARENA_SCOPE;
    struct call call = *trapped;
    if (call_describe(&call) || call.kind == CALL_GETCWD) return;
    if (is_starting && call.kind != CALL_EXEC) return;
    if (call.target.errnum) {
        note_unresolved(&call, kind_of(&call));
        return;
    }
    if (call.kind == CALL_RENAME || call.kind == CALL_LINK) {
        if (!call.source.status.st_mode) return;
        note_target(call.kind == CALL_RENAME ? USE_REMOVE : USE_WRITE, &call.source);
    }
    note_target(kind_of(&call), &call.target);
    if (call.kind == CALL_EXEC) note_interpreters(&call);
}
