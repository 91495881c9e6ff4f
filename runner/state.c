#include "runner/state.h"

#include "base/digest.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>

static bool make_directories(const char *path) {
    if (mkdir(path, 0700) == 0 || errno == EEXIST) return true;
    return errno == ENOENT && path[1] && make_directories(path_parent(path)) &&
           (mkdir(path, 0700) == 0 || errno == EEXIST);
}

bool state_prepare(const struct site *site) {
    struct stat status;
    if (!site->state) return false;
    if (stat(site->state, &status) < 0) {
        /* A home that does not exist is not ours to create. */
        bool homeless = site->home && path_within(site->state, site->home) && access(site->home, F_OK) < 0;
        if (homeless || !make_directories(site->state) || stat(site->state, &status) < 0) return false;
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & S_ISVTX) return false;
    return (status.st_mode & ALLPERMS) == 0700 || chmod(site->state, 0700) == 0;
}

const char *state_cache_path(const struct site *site, const struct account *account) {
    if (!site->state) return NULL;
    const char *key = digest_hex(text_format("%u:%s", account->uid, site->workdir.path));
    return text_format("%s/cache/%.32s", place_resolve(site->state).path, key);
}

bool state_create_cache(const char *path, const struct account *account, struct error *err) {
    if (!make_directories(path) || (account->switched && lchown(path, account->uid, account->gid) < 0))
        return error_set(err, errno, "create %s", path);
    return true;
}
