#include "backends/linux/no_namespaces/cache_links.h"

#include "backends/common/job_dir.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <sys/file.h>

enum { MAX_LOCK_ATTEMPTS = 100, RETRY_MICROSECONDS = 2000 };

static struct job_dir cache_of(const struct cache_links *links, const struct spec *spec) {
    return (struct job_dir){links->cache, spec->files.cache, &spec->invocation.account};
}

/* A job can lock its cache too, so the wait is bounded. */
static int open_shared(const char *path) {
    int cache = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; cache >= 0 && i < MAX_LOCK_ATTEMPTS && flock(cache, LOCK_SH | LOCK_NB) < 0; i++)
        usleep(RETRY_MICROSECONDS);
    return cache;
}

static bool lies_beneath_a_link(const struct cache_links *links, const char *name) {
    EACH (other, &links->names)
        if (path_within(path_join("/", name), path_join("/", *other))) return true;
    return false;
}

bool cache_links_add(struct cache_links *links, const struct spec *spec, const char *name, const char *target,
                     struct error *err) {
    if (lies_beneath_a_link(links, name)) return true;
    if (links->cache < 0) links->cache = open_shared(spec->files.cache);
    const struct job_dir cache = cache_of(links, spec);
    SCOPED_FD parent = job_dir_parent(&cache, name);
    /* An empty directory is a mount point that aasm-ns left. Any other is the job's own, and stays. */
    if (parent >= 0 && unlinkat(parent, path_name(target), AT_REMOVEDIR) < 0 && errno == ENOTEMPTY)
        return true;
    PUSH(&links->names, name);
    return job_dir_link(&cache, name, target) ||
           error_set(err, errno, "create %s", path_join(spec->files.cache, name));
}

void cache_links_remove(struct cache_links *links, const struct spec *spec) {
    if (links->cache < 0) return;
    const struct job_dir cache = cache_of(links, spec);
    if (flock(links->cache, LOCK_EX | LOCK_NB) == 0)
        EACH (name, &links->names)
            if (job_dir_link_text(&cache, *name) && !job_dir_remove(&cache, *name)) break;
    fd_drop(&links->cache);
}
