/* aasm-run --install-policies FROM TO: makes a node's policies those of a ConfigMap. A policy is not checked
 * here. A bad one stops its containers from starting, where keeping the old one would leave looser rules on.
 */
#include "runner/cli/commands/install.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "runner/log.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The second is the most that a ConfigMap holds. */
enum { MAX_POLICIES = 4096, MAX_FILE_BYTES = 1 << 20 };

/* Tells our files from an operator's own. It goes last, so that errors have the ConfigMap's line numbers. */
#define MARK "\n# From aasm-run --install-policies, which replaces or removes this file.\n"

static bool list_policies(const char *directory, strings *out, struct error *err) {
    strings names = {0};
    if (!directory_names(directory, MAX_POLICIES, &names)) return error_set(err, errno, "list %s", directory);
    EACH (name, &names)
        if (**name != '.' && text_ends_with(*name, ".yaml")) PUSH(out, *name);
    return true;
}

static const char *installed_text(const char *path) { return file_text(path, MAX_FILE_BYTES + strlen(MARK)); }

static bool install_policy(const char *source, const char *target, struct error *err) {
    struct buffer content = {0};
    if (!file_read(source, MAX_FILE_BYTES, &content))
        /* The kubelet removes a key's symlink just after the version that held it. */
        return errno == ENOENT || error_set(err, errno, "read %s", source);
    if (!text_from_utf8(buffer_text(&content), content.length))
        return error_set(err, 0, "%s: " NOT_UTF8, source);
    const char *wanted = text_format("%s" MARK, buffer_text(&content)), *present = installed_text(target);
    if (!present && errno != ENOENT) return error_set(err, errno, "read %s", target);
    if (present && text_equal(present, wanted)) return true;
    if (present && !text_ends_with(present, MARK))
        return error_set(err, 0, "%s was not installed by this command; remove it, or rename the policy",
                         target);
    struct atomic_file file = atomic_file_open(AT_FDCWD, target, 0644);
    bool written = atomic_file_write(&file, wanted) && fchmod(file.fd, 0644) == 0 && fsync(file.fd) == 0;
    if (!atomic_file_finish(&file, written)) return error_set(err, errno, "write %s", target);
    log_line("installed %s", target);
    return true;
}

static bool remove_policy(const char *target, struct error *err) {
    const char *present = installed_text(target);
    if (!present || !text_ends_with(present, MARK)) return true;
    if (unlink(target) < 0) return error_set(err, errno, "remove %s", target);
    log_line("removed %s", target);
    return true;
}

/* One policy that fails does not hold up the others. */
bool install_policies(const char *from, const char *to, struct error *err) {
    ARENA_SCOPE;
    strings wanted = {0}, present = {0};
    bool done = true;
    if (!list_policies(from, &wanted, err)) return false;
    if (!directories_make(to, 0755)) return error_set(err, errno, "create %s", to);
    if (!list_policies(to, &present, err)) return false;
    EACH (name, &wanted) done &= install_policy(path_join(from, *name), path_join(to, *name), err);
    EACH (name, &present)
        if (!strings_contain(&wanted, *name)) done &= remove_policy(path_join(to, *name), err);
    return done;
}
