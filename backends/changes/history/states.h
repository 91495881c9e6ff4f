/* Compares the states in an entry of the history with what is at a path. */
#pragma once

#include "backends/changes/history/history.h"
#include "base/format/change_log.h"

/* What is at a path. */
struct found {
    int parent; /* lasts as long as the current arena; -1 if the path is absent or cannot be reached */
    const char *name, *link;
    struct file_mark mark; /* its mode is MODE_UNREADABLE if that is not known */
};

struct found found_at(const char *path);
/* With no content. */
struct file_state state_of_mark(const struct file_mark *mark, const char *link);
/* A file whose content was not kept is known only by its size and its time of modification. */
bool state_is_found(const struct history_entry *entry, const struct file_state *state,
                    const struct found *found);
/* True too if the state has no content that was kept. */
bool state_has_attributes_of(const struct history_entry *entry, const struct file_state *state,
                             const struct found *found);
/* Whether it is git's index, and stages the same. */
bool state_is_same_index(const struct file_state *state, uint64_t entries);
/* Whether the change only refreshes git's index. */
static inline bool change_is_refresh(const struct change *change) {
    return state_is_same_index(&change->before, change->after.identity.index_entries);
}

static inline bool time_is_after(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}
static inline bool time_equal(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
