#include "oci/runtime/config.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "oci/paths.h"

#include <fcntl.h>

#define ANNOTATION "io.aasm.policy"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

enum { MAX_NAME_LENGTH = 128 };

struct json_object *config_read(const char *path, struct error *err) {
    const char *name = path ? path : "standard input";
    struct buffer content = {0};
    SCOPED_FD fd = path ? open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC) : dup(STDIN_FILENO);
    if (fd < 0 || !fd_read_all(fd, MAX_CONFIG_BYTES, &content)) {
        if (errno == EFBIG)
            error_set(err, 0, "%s is larger than 16 MiB", name);
        else
            error_set(err, errno, "cannot read %s", name);
        return NULL;
    }
    struct json_object *config = json_parse(buffer_text(&content), content.length, err);
    if (config) return json_keep(config);
    error_wrap(err, name);
    return NULL;
}

static bool copy_owner_and_mode(const char *from, int to) {
    struct stat status;
    if (stat(from, &status) < 0) return false;
    if (geteuid() == 0 && fchown(to, status.st_uid, status.st_gid) < 0) return false;
    return fchmod(to, status.st_mode & ACCESSPERMS) == 0;
}

bool config_write(const char *path, struct json_object *config, struct error *err) {
    const char *real = resolve_path(path).path, *text = json_format(config, JSON_INDENTED),
               *before = file_text(real, MAX_CONFIG_BYTES);
    if (before && text_equal(before, text)) return true;
    struct atomic_file file = atomic_file_open(AT_FDCWD, real, 0600);
    bool written = atomic_file_write(&file, text) && copy_owner_and_mode(real, file.fd);
    return atomic_file_finish(&file, written) || error_set(err, errno, "rewrite %s", path);
}

/* An annotation's name contains dots, so json_at cannot look it up. */
static struct json_object *annotation(struct json_object *config, const char *name) {
    return json_object_object_get(json_at(config, "annotations"), name);
}

bool config_is_pod_holder(struct json_object *config) {
    return json_is(annotation(config, "io.kubernetes.cri.container-type"), "", "sandbox");
}

static bool is_policy_name(const char *name) {
    return name && *name && *name != '.' && !name[strspn(name, NAME_BYTES)] &&
           strlen(name) <= MAX_NAME_LENGTH;
}

const char *config_policy_path(struct json_object *config, const struct settings *settings,
                               struct error *err) {
    struct json_object *all = json_at(config, "annotations"), *stated = NULL;
    if (all && !json_object_is_type(all, json_type_object)) {
        error_set(err, 0, "annotations is not an object");
        return NULL;
    }
    const char *name =
        json_object_object_get_ex(all, ANNOTATION, &stated) ? json_text_at(stated, "") : "default";
    if (!is_policy_name(name)) {
        error_set(err, 0,
                  "the annotation " ANNOTATION " is not a policy's name; write letters, digits, _ and "
                  "-, as in \"build\" for %s/build.yaml",
                  settings->policies);
        return NULL;
    }
    const char *path = text_format("%s/%s.yaml", settings->policies, name);
    if (access(path, F_OK) == 0) return path;
    error_set(err, errno,
              "create the policy, or choose another by the annotation " ANNOTATION
              " or by --aasm-policy-dir=DIR: %s",
              path);
    return NULL;
}

const char *config_root(struct json_object *config, const char *bundle) {
    const char *root = json_text_at(config, "root.path");
    return root ? resolve_path(path_join(bundle, root)).path : NULL;
}

bool config_has_own_network(struct json_object *config) {
    struct json_object *namespaces = json_at(config, "linux.namespaces");
    EACH_JSON (entry, namespaces) {
        const char *path = json_text_at(entry, "path");
        if (json_is(entry, "type", "network")) return !path || !*path;
    }
    return false;
}

bool config_is_entered(struct json_object *process) {
    struct json_object *args = json_at(process, "args");
    return json_count(args) > 2 && json_is(json_object_array_get_idx(args, 0), "", INSIDE_PROGRAM) &&
           json_is(json_object_array_get_idx(args, 1), "", ENTER_WORD);
}
