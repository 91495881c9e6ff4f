#include "backends/changes/history/links.h"

#include "backends/changes/history/states.h"

/* A name that keeps its inode is the best one to link the others to. */
enum rank { UNCHANGED, KEEPS_INODE, REPLACED };

struct name {
    struct file_state *state;
    const char *path;
    enum rank rank;
};

static int compare_names(const void *left, const void *right) {
    const struct name *a = left, *b = right;
    const uint64_t first = a->state->identity.inode, second = b->state->identity.inode;
    return first != second ? (first > second) - (first < second) : (int)a->rank - (int)b->rank;
}

/* File systems beneath the project can have the same inode numbers. */
static bool is_same_file(const struct file_state *a, const struct file_state *b) {
    return a->identity.inode == b->identity.inode && a->size == b->size &&
           time_equal(a->modified, b->modified);
}

static void find_on_side(change_set *set, bool is_after) {
    VEC(struct name) names = {0};
    EACH (change, set) {
        struct file_state *state = is_after ? &change->after : &change->before;
        enum rank rank = change->dropped                                                 ? UNCHANGED
                         : change->before.identity.inode == change->after.identity.inode ? KEEPS_INODE
                                                                                         : REPLACED;
        if (S_ISREG(state->mode)) PUSH(&names, (struct name){state, change->path, rank});
    }
    SORT(&names, compare_names);
    const struct name *first = NULL;
    EACH (name, &names)
        if (first && is_same_file(first->state, name->state))
            name->state->linked_to = first->state->linked_to = first->path;
        else
            first = name;
}

void links_find(change_set *set) {
    find_on_side(set, false);
    find_on_side(set, true);
}
