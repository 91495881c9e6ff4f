#include "backends/changes/history/parts.h"

#include "backends/changes/history/content.h"
#include "backends/changes/history/states.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* No other object's name starts with two zeros. */
static bool keep(const struct history_entry *entry, int directory, const char *name, bool may_link,
                 struct file_state *state) {
    static size_t number;
    const char *object = NULL;
    do object = history_object(entry, state->content = text_format("00%zu", ++number));
    while (access(object, F_OK) == 0);
    return content_save(directory, name, object, may_link);
}

static bool take_over(const struct history_entry *entry, const struct history_entry *earlier,
                      struct file_state *state) {
    return !S_ISREG(state->mode) || !*state->content ||
           keep(entry, AT_FDCWD, history_object(earlier, state->content), true, state);
}

bool parts_add_earlier(struct history_entry *entry, const struct history_entry *earlier, struct error *err) {
    change_set all = {0};
    EACH (change, &entry->changes) PUSH(&all, *change);
    EACH (old, &earlier->changes) {
        struct change change = *old;
        if (change_set_find(&entry->changes, change.path)) continue;
        if (!take_over(entry, earlier, &change.before) || !take_over(entry, earlier, &change.after))
            return error_set(err, errno, "keep a copy of %s", change.path);
        PUSH(&all, change);
    }
    change_set_settle(&all);
    entry->changes = all;
    return true;
}

/* The host's file is read, since a held state has no owner and no set-id bits. */
static bool keep_replaced(const struct history_entry *entry, struct change *change) {
    ARENA_SCOPE;
    const struct found found = found_at(change->path);
    ARENA_USE(callers_arena);
    change->before = state_of_mark(&found.mark, found.link);
    return !S_ISREG(found.mark.mode) || keep(entry, found.parent, found.name, false, &change->before);
}

bool parts_add_held(struct history_entry *entry, const struct change *held, const char *objects,
                    struct error *err) {
    struct change change = {held->path, .run_id = entry->id, .before.content = "", .after = held->after},
                  *known = change_set_find(&entry->changes, held->path);
    change.after.identity = (struct file_identity){.uid = ANY_OWNER, .gid = ANY_OWNER};
    if (!change.after.content) change.after.content = "";
    if (known && !known->keeps_content)
        change.before = known->before;
    else if (held->before.mode && !keep_replaced(entry, &change))
        return error_set(err, errno, "keep a copy of %s", held->path);
    if (S_ISREG(change.after.mode) &&
        !keep(entry, AT_FDCWD, path_join(objects, held->after.content), false, &change.after))
        return error_set(err, errno, "keep a copy of %s", held->path);
    if (known) return *known = change, true;
    PUSH(&entry->changes, change);
    change_set_settle(&entry->changes);
    return true;
}
