#include "backends/watch.h"

static const char *change_in(const struct watch *watch) {
    const struct place *before = watch->before;
    struct place after = place_resolve(before->path);
    bool hidden = watch->domain == DOMAIN_READ;
    if (before->mode)
        return after.mode && after.device == before->device && after.inode == before->inode ? NULL
               : hidden ? "was replaced from outside during the run, and was not hidden from then on"
                        : "was replaced from outside during the run, and was not protected from then on";
    /* A locked directory or a link on the way could conceal it. */
    if (!after.mode && !after.barrier && !after.links.count) return NULL;
    return hidden
               ? "appeared during the run, so it was not hidden"
               : "appeared during the run, so it was not protected; check it before you use it on the host";
}

void watches_check(const watches *all, struct evidence *out) {
    EACH (watch, all) {
        const char *change = change_in(watch);
        if (change) notes_add(&out->shortfalls, watch->domain, "%s %s", watch->before->path, change);
    }
}
