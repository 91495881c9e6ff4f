#include "backends/changes/history/moved.h"

#include "backends/changes/history/journal.h"
#include "base/fd.h"
#include "base/path.h"

#include <limits.h>
#include <stdio.h>

/* NULL unless the entry is of this directory, which is no longer where it was then. */
static const char *former_path(const struct history_entry *entry, const char *identity) {
    char text[PATH_MAX] = "";
    const char *path = readlink(path_join(entry->path, "project"), text, sizeof text - 1) > 0
                           ? text_after(text, identity)
                           : NULL;
    if (!path || *path != '/') return NULL;
    const char *there = history_identify(path);
    return there && text_equal(there, identity) ? NULL : text_slice(path, strlen(path));
}

static void move_path(const char **path, const char *from, const char *to) {
    if (*path && **path && path_within(*path, from)) *path = text_format("%s%s", to, *path + strlen(from));
}

/* The entry is renamed last, so that the next command finishes a move that was killed. */
static bool move_entry(struct history_entry *entry, const struct history *from, const struct history *to,
                       const char *identity) {
    struct error err;
    SCOPED_FD turn = history_lock(from, &err);
    SCOPED_FD lock = turn >= 0 && !journal_exists(from) ? history_claim(entry) : -1;
    if (lock < 0 || !history_read(entry, &err)) return false;
    EACH (path, &entry->protected) move_path(path, from->project, to->project);
    EACH (change, &entry->changes) {
        move_path(&change->path, from->project, to->project);
        move_path(&change->before.linked_to, from->project, to->project);
        move_path(&change->after.linked_to, from->project, to->project);
    }
    change_set_settle(&entry->changes);
    const char *path = text_format("%s%s", to->prefix, entry->path + strlen(from->prefix));
    if (!history_propose(entry, &err) || !history_adopt(entry->path, &err) || rename(entry->path, path) < 0)
        return false;
    history_note_project(path, to->project, identity);
    return true;
}

const char *history_follow_move(const struct history *history) {
    const char *identity = history_identify(history->project), *moved_from = NULL;
    const history_entries entries = identity ? history_list_all(history) : (history_entries){0};
    EACH (entry, &entries) {
        const char *path = text_after(entry->path, history->prefix) ? NULL : former_path(entry, identity);
        if (!path) continue;
        const struct history former = history_of(history->state, path);
        if (move_entry(entry, &former, history, identity)) moved_from = path;
    }
    return moved_from;
}
