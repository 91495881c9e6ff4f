#include "backends/linux/file_mediator/hard_links.h"

#include <ftw.h>

enum { WALK_DESCRIPTORS = 32 };

struct name {
    ino_t inode;
    const char *path;
};

static VEC(struct name) names;

static int note_name(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    if (kind == FTW_F && S_ISREG(status->st_mode) && status->st_nlink > 1)
        PUSH(&names, (struct name){status->st_ino, text_slice(path, strlen(path))});
    return 0;
}

static int compare_inodes(const void *left, const void *right) {
    const struct name *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static void walk_once(const char *top) {
    static bool has_walked;
    ARENA_USE(NULL);
    if (has_walked) return;
    has_walked = true;
    nftw(top, note_name, WALK_DESCRIPTORS, FTW_PHYS);
    SORT(&names, compare_inodes);
}

strings hard_links_of(const char *top, const struct stat *status) {
    strings found = {0};
    struct stat now;
    walk_once(top);
    const struct name *name = names.count ? bsearch(&(struct name){.inode = status->st_ino}, names.items,
                                                    names.count, sizeof *name, compare_inodes)
                                          : NULL;
    while (name && name > names.items && name[-1].inode == status->st_ino) name--;
    for (; name && name < names.items + names.count && name->inode == status->st_ino; name++)
        if (lstat(name->path, &now) == 0 && now.st_ino == status->st_ino && now.st_dev == status->st_dev)
            PUSH(&found, name->path);
    return found;
}
