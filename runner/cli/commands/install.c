/* aasm-run --install-to DIR: copies aasm to a volume, as a pod's init container. */
#include "base/os/install.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "runner/log.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* Writes a temporary file and renames it, so that a running program can be replaced. */
static bool copy(const char *source, const char *target, struct error *err) {
    ssize_t sent = -1;
    SCOPED_FD from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0) return error_set(err, errno, "read %s", source);
    if (!directories_make(path_parent(target), 0755)) return error_set(err, errno, "write %s", target);
    struct atomic_file file = atomic_file_open(AT_FDCWD, target, 0755);
    while (file.fd >= 0 && (sent = sendfile(file.fd, from, NULL, INT32_MAX)) > 0) continue;
    return atomic_file_finish(&file, !sent && fchmod(file.fd, 0755) == 0) ||
           error_set(err, errno, "write %s", target);
}

/* Copies only the programs that a run without namespaces needs. */
static int install_to(const char *directory) {
    static const char *const parts[] = {
#include "volume_programs.inc"
    };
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
