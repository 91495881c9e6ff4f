#include "backends/changes/history/replay.h"

#include "backends/changes/history/content.h"
#include "backends/changes/history/links.h"
#include "backends/changes/history/states.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>

enum {
    MAX_KEPT_FILES = 1000,
    MAX_KEPT_FILE_BYTES = 1 << 20,
    MAX_KEPT_BYTES = 32 << 20,
    MAX_SEARCHED_DEPTH = 64
};

struct inode_seen {
    struct file_mark mark; /* as the program left it */
    bool is_open, is_foreign, is_unfollowed;
    uint32_t kept; /* of its content at the end */
};

struct path_seen {
    const char *path;
    struct log_record first;
    struct file_mark left;
    const char *left_link;
    uint32_t object;
    bool is_in_call, is_mixed;
    size_t depth;
};

struct replay {
    struct history_entry *entry;
    const struct replay_request *request;
    void *inodes, *by_path;
    VEC(struct path_seen *) paths;
    uint32_t next_object;
    uint64_t kept_files, kept_bytes;
};

static int compare_inodes(const void *left, const void *right) {
    const struct file_mark *a = left, *b = right;
    return a->inode != b->inode ? (a->inode > b->inode) - (a->inode < b->inode)
                                : (a->device > b->device) - (a->device < b->device);
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(((const struct path_seen *)left)->path, ((const struct path_seen *)right)->path);
}

static void *find_or_add(void **tree, const void *key, size_t size,
                         int (*compare)(const void *, const void *)) {
    void **found = tfind(key, tree, compare);
    if (!found && !(found = tsearch(memcpy(arena_alloc(1, size), key, size), tree, compare)))
        arena_exhausted();
    return *found;
}

static struct inode_seen *inode_of(struct replay *replay, const struct file_mark *mark) {
    return find_or_add(&replay->inodes, &(struct inode_seen){.mark = *mark}, sizeof(struct inode_seen),
                       compare_inodes);
}

/* Whether something other than the program has changed the path since the program's last call on it. */
static bool host_has_changed(struct replay *replay, const struct path_seen *seen, const struct file_mark *now,
                             const char *link) {
    const struct file_mark *left = &seen->left;
    if (seen->is_in_call || (now->index_entries && now->index_entries == left->index_entries)) return false;
    if (!S_ISREG(now->mode) || !S_ISREG(left->mode))
        return now->mode != left->mode || !text_equal(link, seen->left_link);
    const struct inode_seen *inode = inode_of(replay, left);
    if (now->inode == left->inode && inode->is_unfollowed) return false;
    if (now->inode != left->inode || inode->is_foreign || (now->mode ^ inode->mark.mode) & STATE_PERMISSIONS)
        return true;
    return !inode->is_open &&
           (now->size != inode->mark.size || !time_equal(now->modified, inode->mark.modified));
}

static void take_object(struct replay *replay, struct path_seen *seen, const struct log_record *record) {
    if (record->object != OBJECT_NOT_KEPT && record->object >= replay->next_object)
        replay->next_object = record->object + 1;
    if (!seen->object && S_ISREG(seen->first.mark.mode)) seen->object = record->object;
}

static void apply_to_path(struct replay *replay, const struct log_record *record) {
    struct path_seen *seen = find_or_add(
        &replay->by_path, &(struct path_seen){record->path, .is_in_call = true}, sizeof *seen, compare_paths);
    if (!seen->first.path) {
        seen->first = *record;
        for (const char *at = record->path; *at && seen->depth < MAX_SEARCHED_DEPTH; at++)
            seen->depth += *at == '/';
        PUSH(&replay->paths, seen);
    }
    if (record->kind == LOG_BEFORE)
        seen->is_mixed |= host_has_changed(replay, seen, &record->mark, record->link);
    if (record->object) take_object(replay, seen, record);
    seen->is_in_call = record->kind == LOG_BEFORE;
    seen->left = record->mark;
    seen->left_link = record->link;
    if (record->kind == LOG_AFTER && S_ISREG(record->mark.mode))
        inode_of(replay, &record->mark)->mark = record->mark;
}

static void apply_to_inode(struct replay *replay, const struct log_record *record) {
    struct inode_seen *inode = inode_of(replay, &record->mark);
    inode->is_open = record->kind == LOG_OPENED;
    inode->is_unfollowed |= record->kind == LOG_UNFOLLOWED;
    inode->is_foreign |= record->kind == LOG_FOREIGN;
    inode->mark.size = record->mark.size;
    inode->mark.modified = record->mark.modified;
}

static bool read_log(struct replay *replay, struct error *err) {
    const char *path = path_join(replay->entry->path, "log"),
               *top = replay->request->stage ? replay->request->stage : replay->request->project;
    char git[PATH_MAX] = "";
    bool has_git = readlink(path_join(replay->entry->path, "git"), git, sizeof git - 1) > 0;
    struct buffer log = {0};
    if (!file_read(path, SIZE_MAX, &log)) return error_set(err, errno, "read %s", path);
    for (struct codec codec = {.input = {log.data, log.length}}; codec.input.length;) {
        struct log_record record = {0};
        code_log_record(&codec, &record);
        if (codec.damaged) break;
        if (record.kind > LOG_AFTER)
            apply_to_inode(replay, &record);
        else if ((path_within(record.path, top) || (has_git && path_within(record.path, git))) &&
                 !path_has_dotdot(record.path))
            apply_to_path(replay, &record);
    }
    return true;
}

static bool has_room_to_keep(struct replay *replay, const struct change *change) {
    if (change->after.size > MAX_KEPT_FILE_BYTES || replay->kept_files == MAX_KEPT_FILES ||
        strstr(change->path, "/objects/") || replay->kept_bytes + change->after.size > MAX_KEPT_BYTES)
        return false;
    replay->kept_files++;
    replay->kept_bytes += change->after.size;
    return true;
}

static bool keep_content(struct replay *replay, const struct found *found, struct change *change,
                         struct error *err) {
    struct inode_seen *inode = inode_of(replay, &found->mark);
    bool is_needed = replay->request->stage;
    if (!inode->kept && (is_needed || has_room_to_keep(replay, change))) {
        const char *object = history_object(replay->entry, text_format("%u", replay->next_object));
        if (content_save(found->parent, found->name, object, false))
            inode->kept = replay->next_object++;
        else if (is_needed)
            return error_set(err, errno, "keep the staged %s", change->path);
    }
    if (inode->kept) change->after.content = text_format("%u", inode->kept);
    return true;
}

/* A directory that the program has made unsearchable hides what is beneath it, so that is taken from the log.
 */
static struct found find_end(struct replay *replay, const struct path_seen *seen) {
    struct found found = found_at(seen->path);
    if (found.mark.mode != MODE_UNREADABLE) return found;
    found.mark = S_ISREG(seen->left.mode) ? inode_of(replay, &seen->left)->mark : seen->left;
    found.link = seen->left_link;
    return found;
}

/* What the host changed while a stage was in use may have been read by the program before that. */
static bool was_changed_since_start(const struct replay *replay, const struct file_mark *first) {
    return first->mode && !S_ISDIR(first->mode) && !first->index_entries &&
           time_is_after(first->changed, replay->request->start);
}

/* A path is logged also for a call that fails or only sets times, and for a temporary file. */
static bool was_left_as_found(const struct path_seen *seen) {
    const struct file_mark *first = &seen->first.mark, *left = &seen->left;
    return !seen->is_in_call && !seen->is_mixed && !seen->object && first->mode == left->mode &&
           first->mode != MODE_UNREADABLE && (!first->mode || first->inode == left->inode) &&
           text_equal(seen->first.link, seen->left_link);
}

static bool add_change(struct replay *replay, const struct path_seen *seen, struct error *err) {
    const char *stage = replay->request->stage;
    ARENA_SCOPE;
    const struct found found = find_end(replay, seen);
    ARENA_USE(callers_arena);
    /* The contents beneath it are needed, and come later. */
    if (stage && S_ISDIR(found.mark.mode) && !(found.mark.mode & S_IXUSR))
        content_set_mode(found.parent, found.name, found.mark.mode | S_IXUSR);
    struct change change = {
        stage ? text_format("%s%s", replay->request->project, seen->path + strlen(stage)) : seen->path,
        .run_id = replay->entry->id, .before = state_of_mark(&seen->first.mark, seen->first.link),
        .after = state_of_mark(&found.mark, found.link)};
    if (seen->object && seen->object != OBJECT_NOT_KEPT)
        change.before.content = text_format("%u", seen->object);
    struct file_state old_content = change.before;
    old_content.mode = found.mark.mode;
    bool has_other_names = seen->first.mark.links > 1 || found.mark.links > 1,
         is_relinked = has_other_names && seen->first.mark.inode != found.mark.inode;
    change.keeps_content = S_ISREG(change.before.mode) && S_ISREG(found.mark.mode) &&
                           (!seen->object || (*old_content.content && !is_relinked &&
                                              state_is_found(replay->entry, &old_content, &found) &&
                                              state_has_attributes_of(replay->entry, &old_content, &found)));
    bool is_same = change.before.mode == change.after.mode &&
                   (S_ISREG(found.mark.mode) ? change.keeps_content
                                             : text_equal(change.before.content, change.after.content));
    change.dropped = is_same || (!change.before.mode && S_ISSOCK(found.mark.mode) && stage);
    if (change.dropped && !has_other_names) return true;
    change.is_mixed = stage ? was_changed_since_start(replay, &seen->first.mark)
                            : seen->is_mixed || host_has_changed(replay, seen, &found.mark, found.link);
    if (!stage && !is_same && change.is_mixed && was_left_as_found(seen)) return true;
    if (change.keeps_content)
        change.before.content = "";
    else if (S_ISREG(found.mark.mode) && !keep_content(replay, &found, &change, err))
        return false;
    PUSH(&replay->entry->changes, change);
    return true;
}

/* Sources tend to lie higher than what a build or an install makes. */
static int compare_depths(const void *left, const void *right) {
    const struct path_seen *a = *(const struct path_seen *const *)left,
                           *b = *(const struct path_seen *const *)right;
    return a->depth != b->depth ? (a->depth > b->depth) - (a->depth < b->depth) : strcmp(a->path, b->path);
}

static void keep_node(void *node) { (void)node; }

bool replay_log(struct history_entry *entry, const struct replay_request *request, struct error *err) {
    struct replay replay = {entry, request, .next_object = 1};
    bool replayed = read_log(&replay, err);
    SORT(&replay.paths, compare_depths);
    EACH (seen, &replay.paths) replayed = replayed && add_change(&replay, *seen, err);
    tdestroy(replay.inodes, keep_node);
    tdestroy(replay.by_path, keep_node);
    links_find(&entry->changes);
    change_set_settle(&entry->changes);
    return replayed;
}
