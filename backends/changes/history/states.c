#include "backends/changes/history/states.h"

#include "backends/changes/history/content.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>

static void close_kept(void *fd) { fd_drop(fd); }

struct found found_at(const char *path) {
    int *parent = NEW(int);
    struct found found = { *parent = open_parent(AT_FDCWD, path), path_name(path), "", {0}};
    bool is_known = found.parent < 0 ? errno == ENOENT
                                     : file_mark_read(found.parent, found.name, &found.mark, &found.link);
    arena_on_free(close_kept, parent);
    if (!is_known) found.mark.mode = MODE_UNREADABLE;
    return found;
}

struct file_state state_of_mark(const struct file_mark *mark, const char *link) {
    return (struct file_state){mark->mode, S_ISREG(mark->mode) ? mark->size : 0,
                               text_slice(link, strlen(link)), mark->modified,
                               .identity = {mark->inode, mark->index_entries, mark->uid, mark->gid}};
}

bool state_is_found(const struct history_entry *entry, const struct file_state *state,
                    const struct found *found) {
    const struct file_mark *mark = &found->mark;
    if (mark->mode != state->mode) return false;
    if (!S_ISREG(mark->mode)) return text_equal(found->link, state->content);
    if (mark->size != state->size) return false;
    return *state->content ? content_equal(found->parent, found->name, history_object(entry, state->content))
                           : time_equal(mark->modified, state->modified);
}

bool state_has_attributes_of(const struct history_entry *entry, const struct file_state *state,
                             const struct found *found) {
    return !S_ISREG(state->mode) || !*state->content ||
           content_attributes_equal(found->parent, found->name, history_object(entry, state->content));
}

bool state_is_same_index(const struct file_state *state, uint64_t entries) {
    return entries && state->identity.index_entries == entries;
}
