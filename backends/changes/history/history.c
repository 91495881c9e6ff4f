#include "backends/changes/history/history.h"

#include "backends/changes/objects.h"
#include "backends/changes/stored.h"
#include "base/fd.h"
#include "base/format/digest.h"
#include "base/number.h"
#include "base/os/remove.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>

enum { KEY_DIGITS = 32, TIME_DIGITS = 16, TIME_AT = KEY_DIGITS + 1, ID_AT = TIME_AT + TIME_DIGITS + 1 };
enum { MAX_CHANGES_BYTES = 1 << 30, BLOCK_BYTES = 4096, SECONDS_A_DAY = 86400 };

static uint64_t microseconds_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

struct history history_of(const char *state, const char *project) {
    return (struct history){state, project,
                            text_format("%s/changes/%.*s", state, KEY_DIGITS, digest_hex(project)), NULL};
}

int history_lock(const struct history *history, struct error *err) {
    const char *path = text_format("%s.lock", history->prefix);
    SCOPED_FD lock =
        directories_make(path_parent(path), 0700) ? open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0) return fd_take(&lock);
    error_set(err, errno, "lock %s", path);
    return -1;
}

history_entries history_list_all(const struct history *history) {
    const char *directory = path_parent(history->prefix);
    history_entries entries = {0};
    strings names = {0};
    if (directory_names(directory, SIZE_MAX, &names))
        EACH (name, &names)
            if (strlen(*name) > ID_AT && (*name)[KEY_DIGITS] == '-')
                PUSH(&entries, (struct history_entry){path_join(directory, *name), .id = *name + ID_AT});
    return entries;
}

history_entries history_list(const struct history *history) {
    const history_entries all = history_list_all(history);
    history_entries entries = {0};
    EACH (entry, &all)
        if (text_after(entry->path, history->prefix)) PUSH(&entries, *entry);
    return entries;
}

int history_claim(const struct history_entry *entry) {
    SCOPED_FD fd = open(entry->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

/* An inode's number is used again, and a device's can change at a boot. */
const char *history_identify(const char *directory) {
    struct statx status;
    if (statx(AT_FDCWD, directory, 0, STATX_INO | STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME))
        return NULL;
    return text_format("%ju-%jd.%09u", (uintmax_t)status.stx_ino, (intmax_t)status.stx_btime.tv_sec,
                       status.stx_btime.tv_nsec);
}

void history_note_project(const char *path, const char *project, const char *identity) {
    const char *note = path_join(path, "project");
    unlink(note);
    if (identity) (void)!symlink(text_format("%s%s", identity, project), note);
}

/* It is locked before it has its name, so that nobody takes it for one whose run was killed. */
int history_create(const struct history *history, const char *id, struct history_entry *out,
                   struct error *err) {
    struct history_entry unnamed = {.path = text_format("%s.new-%s", history->prefix, id)};
    *out = (struct history_entry){
        text_format("%s-%0*ju-%s", history->prefix, TIME_DIGITS, (uintmax_t)microseconds_now(), id), id,
        .undone = ""};
    SCOPED_FD lock =
        directories_make(path_join(unnamed.path, "objects"), 0700) ? history_claim(&unnamed) : -1;
    if (lock >= 0)
        history_note_project(unnamed.path, history->project,
                             history->identity ? history->identity : history_identify(history->project));
    if (lock >= 0 && rename(unnamed.path, out->path) == 0) return fd_take(&lock);
    error_set(err, errno, "create %s", out->path);
    history_remove(unnamed.path);
    return -1;
}

static void code_state(struct codec *codec, struct file_state *state) {
    code_number(codec, &state->mode);
    code_plain(codec, &state->size, sizeof state->size);
    code_text(codec, &state->content);
    code_plain(codec, &state->modified, sizeof state->modified);
    code_plain(codec, &state->identity, sizeof state->identity);
    code_text(codec, &state->linked_to);
    if (!codec->output && !codec->damaged && S_ISREG(state->mode))
        codec->damaged = state->content[strspn(state->content, "0123456789")];
}

static void code_change(struct codec *codec, struct change *change) {
    code_path(codec, &change->path);
    code_state(codec, &change->before);
    code_state(codec, &change->after);
    code_flag(codec, &change->keeps_content);
    code_flag(codec, &change->is_mixed);
}

static void code_entry(struct codec *codec, void *value) {
    struct history_entry *entry = value;
    code_number(codec, &entry->kind);
    code_text(codec, &entry->undone);
    code_number(codec, &entry->is_partial);
    CODE_EACH(codec, &entry->protected, code_text);
    code_plain(codec, &entry->started, sizeof entry->started);
    CODE_EACH(codec, &entry->changes, code_change);
    codec->damaged |= entry->kind >= HISTORY_KIND_COUNT;
}

bool history_read(struct history_entry *entry, struct error *err) {
    const char *path = path_join(entry->path, "changes");
    struct buffer content = {0};
    if (!file_read(path, MAX_CHANGES_BYTES, &content)) return error_set(err, errno, "read %s", path);
    if (!stored_decode((struct bytes){buffer_text(&content), content.length}, code_entry, entry, err))
        return error_wrap(err, path);
    entry->changes.capacity = entry->changes.count;
    EACH (change, &entry->changes) change->run_id = entry->id;
    change_set_settle(&entry->changes);
    return true;
}

static uint64_t bytes_of(const struct file_state *state) {
    return S_ISREG(state->mode) && state->content && *state->content ? state->size + BLOCK_BYTES : 0;
}

/* An empty file stands for an entry with no change. */
bool history_propose(const struct history_entry *entry, struct error *err) {
    ARENA_SCOPE;
    const char *path = path_join(entry->path, "changes.next"), *size = path_join(entry->path, "bytes");
    const struct bytes encoded = entry->changes.count ? stored_encode(code_entry, entry) : (struct bytes){0};
    uint64_t total = encoded.length;
    EACH (change, &entry->changes) total += bytes_of(&change->before) + bytes_of(&change->after);
    if (encoded.length > MAX_CHANGES_BYTES) return error_set(err, EFBIG, "write %s", path);
    SCOPED_FD file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool written = file >= 0 && fd_write_all(file, encoded.data, encoded.length) &&
                   (!encoded.length || fsync(file) == 0) &&
                   (entry->kind == HISTORY_STAGED ||
                    symlink(text_format("%ju", (uintmax_t)total), size) == 0 || errno == EEXIST);
    return written || error_set(err, errno, "write %s", path);
}

void history_remove(const char *path) {
    unlink(path_join(path, "log"));
    unlink(path_join(path, "changes"));
    remove_tree(AT_FDCWD, path);
}

void history_drop_unused_objects(const struct history_entry *entry) {
    strings used = {0};
    change_set_list_objects(&entry->changes, &used);
    SCOPED_FD objects = open(history_object(entry, ""), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (objects >= 0) objects_keep_only(objects, &used);
}

bool history_adopt(const char *path, struct error *err) {
    const char *next = path_join(path, "changes.next");
    struct stat status;
    if (stat(next, &status) < 0) return errno == ENOENT || error_set(err, errno, "examine %s", next);
    if (!status.st_size) return history_remove(path), true;
    if (rename(next, path_join(path, "changes")) < 0) return error_set(err, errno, "rename %s", next);
    unlink(path_join(path, "log"));
    return true;
}

void history_abandon(const char *path) {
    unlink(path_join(path, "changes.next"));
    if (access(path_join(path, "changes"), F_OK) < 0) history_remove(path);
}

const char *history_object(const struct history_entry *entry, const char *name) {
    return text_format("%s/objects/%s", entry->path, name);
}

bool history_is_staged(const struct history_entry *entry) {
    return faccessat(AT_FDCWD, path_join(entry->path, "bytes"), F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
           access(path_join(entry->path, "changes"), F_OK) == 0;
}

bool history_protects(const struct history_entry *entry, const char *path) {
    EACH (top, &entry->protected)
        if (path_within(path, *top)) return true;
    return false;
}

uint64_t history_time(const struct history_entry *entry) {
    return strtoull(path_name(entry->path) + TIME_AT, NULL, 10);
}

static int compare_latest_first(const void *left, const void *right) {
    const struct history_entry *a = left, *b = right;
    return strcmp(path_name(b->path) + TIME_AT, path_name(a->path) + TIME_AT);
}

/* One whose run was killed has no size yet, and goes only by its age. */
void history_prune(const struct history *history, uint64_t budget, const char *spared) {
    const uint64_t oldest = microseconds_now() - UINT64_C(1000000) * SECONDS_A_DAY * HISTORY_DAYS;
    history_entries entries = history_list_all(history);
    uint64_t total = 0;
    SORT(&entries, compare_latest_first);
    EACH (entry, &entries) {
        ARENA_SCOPE;
        char text[32] = "";
        uint64_t size = 0;
        bool is_sized = readlink(path_join(entry->path, "bytes"), text, sizeof text - 1) > 0 &&
                        number_parse(text, INT64_MAX, &size),
             is_old = history_time(entry) < oldest;
        total += size;
        if (text_equal(entry->path, spared) || !(is_old || (is_sized && total > budget))) continue;
        const char *journal =
            text_format("%.*s.commit", (int)(path_name(entry->path) + KEY_DIGITS - entry->path), entry->path);
        SCOPED_FD lock = history_is_staged(entry) || access(journal, F_OK) == 0 ? -1 : history_claim(entry);
        if (lock >= 0) history_remove(entry->path);
    }
}
