/* aasm-run --install-to DIR: the whole job of a pod's init container. */
#include "base/os/install.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "runner/log.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* It appears whole, and replaces one that is running. */
static bool copy(const char *source, const char *target, struct error *err) {
    ssize_t sent = -1;
    SCOPED_FD from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0) return error_set(err, errno, "read %s", source);
    if (!directories_make(path_parent(target), 0755)) return error_set(err, errno, "write %s", target);
    struct atomic_file draft = atomic_file_open(AT_FDCWD, target, 0755);
    while (draft.fd >= 0 && (sent = sendfile(draft.fd, from, NULL, INT32_MAX)) > 0) continue;
    return atomic_file_finish(&draft, !sent && fchmod(draft.fd, 0755) == 0) ||
           error_set(err, errno, "write %s", target);
}

/* What a run without namespaces needs, and no more. */
static int install_to(const char *directory) {
    static const char *const parts[] = {"libexec/aasm/aasm-launch", "libexec/aasm/libaasm-shim.so",
                                        "bin/aa-proxy", "bin/aasm", "bin/aasm-run"};
    struct error err;
    const char *root = text_format("%s%s", *directory == '/' ? "" : "/proc/self/cwd/", directory);
    for (size_t i = 0; i < COUNT(parts); i++)
        if (!copy(install_path(parts[i]), path_join(root, parts[i]), &err)) {
            log_line("error: --install-to: %s", err.text);
            return STATUS_INVALID;
        }
    return 0;
}

int command_install(char **arguments) {
    const char *directory =
        text_equal(*arguments, "--install-to") ? *++arguments : text_after(*arguments, "--install-to=");
    if (directory && *directory && *directory != '-' && !arguments[1]) return install_to(directory);
    log_line("error: write: aasm-run --install-to DIR");
    return STATUS_USAGE;
}
