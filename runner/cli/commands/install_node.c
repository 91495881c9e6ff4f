/* aasm-run --install-node DIR: installs aasm-oci on a node. Each build goes in DIR/releases/DIGEST and never
 * changes, and the symlink DIR/current names one. A container's mounts and hooks have the real path, so it
 * keeps the release that started it. */
#include "runner/cli/commands/install.h"

#include "base/fd.h"
#include "base/format/digest.h"
#include "base/os/install.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "runner/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { MAX_FILES = 1024 };

#define DRAFT ".draft"

static const char *const folders[] = {"bin", "lib", "libexec/aasm"};

static bool list_files(const char *tree, strings *out) {
    for (size_t i = 0; i < COUNT(folders); i++) {
        strings names = {0};
        if (!directory_names(path_join(tree, folders[i]), MAX_FILES, &names)) return false;
        EACH (name, &names) PUSH(out, text_format("%s/%s", folders[i], *name));
    }
    return true;
}

/* NULL if a file cannot be read. */
static const char *digest_of(const char *tree, const strings *files) {
    struct buffer listing = {0};
    EACH (file, files) {
        const char *digest = digest_hex_of_file(path_join(tree, *file));
        if (!digest) return NULL;
        buffer_printf(&listing, "%s %s\n", digest, *file);
    }
    return text_format("%.16s", digest_hex(buffer_text(&listing)));
}

static bool copy_files(const char *from, const char *to, const strings *files, struct error *err) {
    EACH (file, files)
        if (!install_copy(path_join(from, *file), path_join(to, *file), err)) return false;
    return true;
}

/* One that is there already is left alone, unless it is damaged. */
static bool add_release(const char *tree, const strings *files, const char *release, struct error *err) {
    const char *draft = path_join(path_parent(release), DRAFT);
    if (access(release, F_OK) == 0) {
        const char *digest = digest_of(release, files);
        return (digest && text_equal(digest, path_name(release))) || copy_files(tree, release, files, err);
    }
    remove_tree(AT_FDCWD, draft);
    return copy_files(tree, draft, files, err) &&
           (rename(draft, release) == 0 || error_set(err, errno, "create %s", release));
}

static bool make_current(int root, const char *release) {
    unlinkat(root, DRAFT, 0);
    return symlinkat(release, root, DRAFT) == 0 && renameat(root, DRAFT, root, "current") == 0 &&
           fsync(root) == 0;
}

bool install_node(const char *directory, struct error *err) {
    const char *tree = install_path("node");
    strings files = {0};
    const char *digest = list_files(tree, &files) ? digest_of(tree, &files) : NULL;
    if (!digest) return error_set(err, errno, "run this from the aasm image, which has %s", tree);
    if (!directories_make(path_join(directory, "releases"), 0755))
        return error_set(err, errno, "write to %s", directory);
    SCOPED_FD root = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || flock(root, LOCK_EX) < 0) return error_set(err, errno, "lock %s", directory);
    const char *release = text_format("releases/%s", digest);
    if (!add_release(tree, &files, path_join(directory, release), err)) return false;
    if (!make_current(root, release)) return error_set(err, errno, "replace %s/current", directory);
    log_line("%s/current is %s", directory, release);
    return true;
}
