#include "backends/changes/history/commit.h"

#include "backends/changes/history/check.h"
#include "backends/changes/history/content.h"
#include "backends/changes/history/links.h"
#include "backends/changes/history/parts.h"
#include "backends/changes/history/states.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/directory_lock.h"
#include "base/os/random.h"
#include "base/path.h"
#include "base/progress.h"

#include <fcntl.h>
#include <search.h>

/* With more, one syncfs costs less. */
enum { MAX_FILES_SYNCED_SINGLY = 32 };

/* Where a file that has several names has been made. */
struct made_file {
    const char *linked_to, *path;
};

struct builder {
    struct commit *commit;
    struct journal journal;
    const char *token;
    const char *top, *new_top; /* the path of the last swap, and where what replaces it is being built */
    void *made_files;
    bool *is_in_place; /* for each change */
    VEC(struct made_directory {
        const char *path;
        const struct file_state *state;
    }) made_directories;
    uint32_t objects, files;
};

static int compare_links(const void *left, const void *right) {
    return strcmp(((const struct made_file *)left)->linked_to, ((const struct made_file *)right)->linked_to);
}

/* Set-id bits go with their owner. */
static bool set_attributes(int parent, const char *name, const struct file_state *state) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, state->modified};
    const struct file_identity *identity = &state->identity;
    bool has_owner = fchownat(parent, name, identity->uid, identity->gid, AT_SYMLINK_NOFOLLOW) == 0;
    mode_t mode = state->mode & (has_owner || S_ISDIR(state->mode) ? ALLPERMS : STATE_PERMISSIONS);
    return (S_ISLNK(state->mode) || fchmodat(parent, name, mode, 0) == 0) &&
           utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A new file would not reach the other names of the old one, nor keep its owner. */
static bool needs_overwriting(const struct change *change, bool is_staged) {
    if (change->keeps_content || !S_ISREG(change->before.mode) || !S_ISREG(change->after.mode)) return false;
    ARENA_SCOPE;
    const struct found found = found_at(change->path);
    const struct file_mark *mark = &found.mark;
    bool is_anothers = geteuid() && mark->uid != geteuid();
    if (is_staged)
        return is_anothers && mark->mode == change->after.mode &&
               faccessat(found.parent, found.name, W_OK, 0) == 0;
    return mark->inode == change->after.identity.inode && (is_anothers || mark->links > 1);
}

/* Whether the file at `linked_to` stays, and has that state in the end. */
static bool keeps_its_file(const struct builder *builder, const struct file_state *state) {
    ARENA_SCOPE;
    const struct commit *commit = builder->commit;
    const struct change *change = change_set_find(&commit->changes, state->linked_to);
    const struct found found = found_at(state->linked_to);
    if (!change || change->dropped || commit->conflicts[change - commit->changes.items])
        return state_is_found(commit->source, state, &found);
    return change->keeps_content || builder->is_in_place[change - commit->changes.items];
}

/* A name that the file has already; or NULL, and then `path` becomes that. */
static const char *other_name(struct builder *builder, const struct file_state *state, const char *path) {
    if (!state_is_linked(state)) return NULL;
    if (keeps_its_file(builder, state)) return state->linked_to;
    struct made_file *made = NEW(struct made_file), **first = NULL;
    *made = (struct made_file){state->linked_to, path};
    if (!(first = tsearch(made, &builder->made_files, compare_links))) arena_exhausted();
    return *first == made ? NULL : (*first)->path;
}

static bool make_file(struct builder *builder, const struct file_state *state, const char *path, int parent) {
    const char *other = other_name(builder, state, path);
    SCOPED_FD other_parent = other ? open_parent(AT_FDCWD, other) : -1;
    if (other_parent >= 0 && linkat(other_parent, path_name(other), parent, path_name(path), 0) == 0)
        return true;
    if (other_parent >= 0 && errno != EXDEV && errno != EMLINK && errno != EPERM) return false;
    errno = ENODATA;
    SCOPED_FD from = *state->content
                         ? content_open(AT_FDCWD, history_object(builder->commit->source, state->content))
                         : -1;
    SCOPED_FD to = from >= 0 ? openat(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                      S_IRUSR | S_IWUSR)
                             : -1;
    if (to < 0 || !content_copy(from, to)) return false;
    content_copy_attributes(from, to);
    return set_attributes(parent, path_name(path), state) &&
           (++builder->files > MAX_FILES_SYNCED_SINGLY || fsync(to) == 0);
}

static bool make(struct builder *builder, const struct file_state *state, const char *path) {
    SCOPED_FD parent = open_parent(AT_FDCWD, path);
    const char *name = path_name(path);
    if (parent < 0) return false;
    if (S_ISREG(state->mode)) return make_file(builder, state, path, parent);
    if (S_ISDIR(state->mode)) PUSH(&builder->made_directories, (struct made_directory){path, state});
    if (S_ISDIR(state->mode)) return mkdirat(parent, name, S_IRWXU) == 0;
    return (S_ISLNK(state->mode) ? symlinkat(state->content, parent, name)
                                 : mknodat(parent, name, state->mode, 0)) == 0 &&
           set_attributes(parent, name, state);
}

static const char *new_object(struct builder *builder) { return text_format("%u", ++builder->objects); }

/* The new entry gets both sides, since the source may be pruned. The names of those from there start with 0.
 */
static bool keep_both_sides(struct builder *builder, const struct found *found, bool is_in_place,
                            struct change *made) {
    const struct commit *commit = builder->commit;
    const char *source = made->after.content;
    const struct file_state expected = made->before;
    made->before = state_of_mark(&found->mark, found->link);
    made->before.linked_to = expected.linked_to;
    /* The check may have given a directory another mode for the time being. */
    if (S_ISDIR(expected.mode)) made->before.mode = expected.mode;
    made->is_mixed = false;
    made->run_id = commit->result.id;
    if (made->keeps_content) return true;
    if (S_ISREG(found->mark.mode)) {
        made->before.content = new_object(builder);
        if (!content_save(found->parent, found->name, history_object(&commit->result, made->before.content),
                          !is_in_place && found->mark.links == 1))
            return false;
    }
    if (!S_ISREG(made->after.mode)) return true;
    made->after.content = text_format("0%s", source);
    const char *object = history_object(&commit->result, made->after.content);
    return access(object, F_OK) == 0 ||
           content_save(AT_FDCWD, history_object(commit->source, source), object, true);
}

static struct step step_for(struct builder *builder, const struct change *made, bool is_in_place) {
    const struct history_entry *result = &builder->commit->result;
    struct step step = {
        made->keeps_content ? STEP_MODE : STEP_SWAP, made->path, made->before, made->after,
        text_format(GUARDED_TEMPORARY_PREFIX "%s-%zu", builder->token, builder->journal.steps.count)};
    if (!is_in_place) return step;
    step.kind = STEP_OVERWRITE;
    step.from.content = history_object(result, made->before.content);
    step.to.content = history_object(result, made->after.content);
    return step;
}

/* What lies beneath a path that is swapped goes and comes with it. */
static bool prepare(struct builder *builder, const struct change *change, struct error *err) {
    struct commit *commit = builder->commit;
    struct change made = *change;
    ARENA_SCOPE;
    const struct found found = found_at(change->path);
    ARENA_USE(callers_arena);
    bool is_in_place = builder->is_in_place[change - commit->changes.items];
    if (!keep_both_sides(builder, &found, is_in_place, &made))
        return error_set(err, errno, "keep a copy of %s", change->path);
    PUSH(&commit->result.changes, made);
    if (S_ISDIR(made.before.mode) && S_ISDIR(made.after.mode)) return true;
    if (!builder->top || !path_within(change->path, builder->top)) {
        const struct step step = step_for(builder, &made, is_in_place);
        if (!journal_add(&builder->journal, step, err)) return false;
        if (step.kind != STEP_SWAP) return true;
        builder->top = change->path;
        builder->new_top = path_join(path_parent(change->path), step_new_name(&step));
    }
    if (!change->after.mode) return true;
    const char *path = text_format("%s%s", builder->new_top, change->path + strlen(builder->top));
    struct stat status;
    if (!make(builder, &change->after, path)) return error_set(err, errno, "write %s", change->path);
    /* An undo tells by the inode whether a file that only lost or gained names is still this one. */
    if (commit->source->kind == HISTORY_STAGED && lstat(path, &status) == 0)
        commit->result.changes.items[commit->result.changes.count - 1].after.identity.inode = status.st_ino;
    return true;
}

static bool finish_preparing(const struct builder *builder, struct error *err) {
    const char *project = builder->commit->history->project;
    for (size_t i = builder->made_directories.count; i-- > 0;) {
        const struct made_directory *made = &builder->made_directories.items[i];
        SCOPED_FD parent = open_parent(AT_FDCWD, made->path);
        if (parent < 0 || !set_attributes(parent, path_name(made->path), made->state))
            return error_set(err, errno, "write %s", made->path);
    }
    SCOPED_FD top =
        builder->files > MAX_FILES_SYNCED_SINGLY ? open(project, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return top < 0 || syncfs(top) == 0 || error_set(err, errno, "write %s", project);
}

static bool propose(struct journal *journal, const struct history_entry *entry, struct error *err) {
    return journal_add(journal, (struct step){STEP_ENTRY, .path = entry->path}, err) &&
           history_propose(entry, err);
}

static bool propose_rest_of_source(struct builder *builder, struct error *err) {
    const struct commit *commit = builder->commit;
    struct history_entry rest = *commit->source;
    rest.changes = (change_set){0};
    EACH (change, &commit->source->changes) {
        const struct change *chosen = change_set_find(&commit->changes, change->path);
        if (!chosen || commit->conflicts[chosen - commit->changes.items]) PUSH(&rest.changes, *change);
    }
    return propose(&builder->journal, &rest, err);
}

static bool propose_result(struct builder *builder, struct error *err) {
    const struct history_entry *earlier = builder->commit->earlier;
    struct history_entry whole = builder->commit->result;
    if (!earlier || !whole.changes.count) return history_propose(&whole, err);
    return parts_add_earlier(&whole, earlier, err) && history_propose(&whole, err) &&
           propose(&builder->journal, &(struct history_entry){earlier->path, .kind = earlier->kind}, err);
}

static void keep_node(void *node) { (void)node; }

static bool prepare_all(struct builder *builder, struct error *err) {
    struct commit *commit = builder->commit;
    struct history_entry created;
    SCOPED_FD lock = history_create(commit->history, commit->result.id, &created, err);
    bool prepared =
        lock >= 0 && journal_add(&builder->journal,
                                 (struct step){STEP_ENTRY, .path = commit->result.path = created.path}, err);
    /* This comes first, since preparing adds links. */
    builder->is_in_place = arena_alloc(commit->changes.count, sizeof(bool));
    for (size_t i = 0; i < commit->changes.count; i++)
        builder->is_in_place[i] =
            needs_overwriting(&commit->changes.items[i], commit->source->kind == HISTORY_STAGED);
    progress_continue("preparing the changes", commit->changes.count);
    for (size_t i = 0; prepared && i < commit->changes.count; i++, progress_advance(1))
        prepared = commit->conflicts[i] || commit->changes.items[i].dropped ||
                   prepare(builder, &commit->changes.items[i], err);
    tdestroy(builder->made_files, keep_node);
    return prepared && finish_preparing(builder, err) && propose_result(builder, err) &&
           (commit->source->kind != HISTORY_STAGED || propose_rest_of_source(builder, err));
}

/* Runs in the project take turns with us, so that none can fill a directory that has a temporary name. */
static int wait_for_runs(const struct history *history, const change_set *set) {
    const char *top = history->project;
    EACH (change, set)
        while (!path_within(change->path, top)) top = path_parent(top);
    struct flock range = directory_lock_range(top);
    int lock = open(path_join(history->state, DIRECTORY_LOCK_FILE),
                    O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock >= 0) TEMP_FAILURE_RETRY(fcntl(lock, F_OFD_SETLKW, &range));
    return lock;
}

bool commit_changes(struct commit *commit, struct error *err) {
    struct builder builder = {commit, .token = random_hex(16)};
    SCOPED_FD turn = wait_for_runs(commit->history, &commit->changes);
    if (!builder.token) return error_set(err, errno, "getrandom");
    if (!journal_begin(commit->history, &builder.journal, err)) return false;
    PROGRESS_SCOPE("checking the project", commit->changes.count);
    commit->conflicts =
        changes_check(commit->history, commit->source, &commit->changes, &builder.journal, err);
    for (size_t i = 0; commit->conflicts && i < commit->changes.count; i++)
        commit->conflict_count += commit->conflicts[i] != CONFLICT_NONE;
    bool is_refused = commit->conflict_count && !commit->skips_conflicts;
    if (commit->conflicts && !is_refused && prepare_all(&builder, err)) {
        if (journal_finish(&builder.journal, err)) return true;
    } else {
        journal_abandon(&builder.journal);
        if (!is_refused) error_wrap(err, "nothing was changed");
    }
    commit->result.changes.count = 0;
    return is_refused;
}
