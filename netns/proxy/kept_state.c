#include "netns/proxy/kept_state.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/random.h"
#include "base/path.h"
#include "netns/proxy/broker/mask.h"

#include <fcntl.h>

enum { MAX_FILE_BYTES = MAX_SECRET_BYTES, MAX_FILES = 65536 };

#define VALUE_PREFIX "value-"
#define START_AFRESH "remove its directory, and restart the jobs that use this proxy"

/* The mode is set each time, since the kubelet opens a volume's directories to the pod's fsGroup. */
static bool make_private(const char *path, struct error *err) {
    struct stat status;
    if (!directories_make(path, 0700) || stat(path, &status) < 0)
        return error_set(err, errno, "create %s", path);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & S_ISVTX)
        return error_set(err, 0, "%s is not a directory of this user's own; name one in AASM_STATE_DIR",
                         path);
    return chmod(path, 0700) == 0 || error_set(err, errno, "make %s private", path);
}

const char *kept_state_open(const struct host_env *host_env, uint16_t port, struct error *err) {
    const char *named = host_env_getenv(host_env, "AASM_STATE_DIR"),
               *state = host_env_path(host_env, host_env->cwd, named ? named : "~/.aasm");
    if (!state) {
        error_set(err, 0, "there is no home; name a directory in AASM_STATE_DIR");
        return NULL;
    }
    const char *directory = text_format("%s/proxy-%u", state, port);
    return make_private(state, err) && make_private(directory, err) ? directory : NULL;
}

/* `*out` is NULL if there is no such file. */
static bool load(const char *path, const char **out, struct error *err) {
    *out = file_text(path, MAX_FILE_BYTES);
    return *out || errno == ENOENT || error_set(err, errno, "read %s", path);
}

static bool store(const char *path, const char *text, struct error *err) {
    struct atomic_file file = atomic_file_open(AT_FDCWD, path, 0600);
    return atomic_file_finish(&file, atomic_file_write(&file, text) && fsync(file.fd) == 0) ||
           error_set(err, errno, "write %s", path);
}

bool kept_state_placeholders(const char *directory, struct secrets *secrets, struct error *err) {
    EACH (secret, &secrets->found) {
        const char *path = text_format("%s/placeholder-%s", directory, secret->name), *kept = NULL;
        if (!load(path, &kept, err)) return false;
        if (!kept && !store(path, secret->placeholder, err)) return false;
        if (kept && !secrets_is_placeholder(kept))
            return error_set(err, 0, "%s is damaged; " START_AFRESH, path);
        if (kept) secret->placeholder = kept;
    }
    return true;
}

bool kept_state_authority(const char *directory, const struct intercept_ops *intercept, struct error *err) {
    const char *path = path_join(directory, "authority.key"), *key = NULL;
    if (!load(path, &key, err)) return false;
    bool is_new = !key;
    if (!intercept->keep_authority(&key))
        return is_new ? error_set(err, 0, "OpenSSL could not make a key")
                      : error_set(err, 0, "%s is damaged; " START_AFRESH, path);
    return !is_new || store(path, key, err);
}

static bool load_values(const char *directory, strings *out, struct error *err) {
    strings names = {0};
    if (!directory_names(directory, MAX_FILES, &names)) return error_set(err, errno, "list %s", directory);
    EACH (name, &names) {
        const char *value = NULL;
        if (text_after(*name, VALUE_PREFIX) && !load(path_join(directory, *name), &value, err)) return false;
        if (value) PUSH(out, value);
    }
    return true;
}

bool kept_state_add_value(const char *directory, const char *value, struct error *err) {
    ARENA_SCOPE;
    strings values = {0};
    if (!load_values(directory, &values, err)) return false;
    if (strings_contain(&values, value)) return true;
    const char *random = random_hex(16);
    if (!random) return error_set(err, errno, "name a file in %s", directory);
    return store(text_format("%s/" VALUE_PREFIX "%s", directory, random), value, err);
}

bool kept_state_mask_values(const char *directory, struct error *err) {
    ARENA_SCOPE;
    strings values = {0};
    if (!load_values(directory, &values, err)) return false;
    EACH (value, &values) mask_add_secret(*value);
    return true;
}
