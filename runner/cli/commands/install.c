/* aasm-run --install-to DIR copies aasm to a volume, as a pod's init container. A DaemonSet runs the others.
 */
#include "runner/cli/commands/install.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/os/install.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "runner/log.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum { WATCH_SECONDS = 2 };

static const char usage[] =
    "write: aasm-run --install-to DIR, --install-node DIR, or --install-policies FROM TO [--watch]";

static bool copy(const char *source, const char *target, bool durable, struct error *err) {
    ssize_t sent = -1;
    SCOPED_FD from = open(source, O_RDONLY | O_CLOEXEC);
    if (from < 0) return error_set(err, errno, "read %s", source);
    if (!directories_make(path_parent(target), 0755)) return error_set(err, errno, "write %s", target);
    struct atomic_file file = atomic_file_open(AT_FDCWD, target, 0755);
    while (file.fd >= 0 && (sent = sendfile(file.fd, from, NULL, INT32_MAX)) > 0) continue;
    return atomic_file_finish(&file,
                              !sent && fchmod(file.fd, 0755) == 0 && (!durable || fsync(file.fd) == 0)) ||
           error_set(err, errno, "write %s", target);
}

bool install_copy(const char *source, const char *target, struct error *err) {
    return copy(source, target, true, err);
}

/* Copies only the programs that a run without namespaces needs. */
static bool install_to(const char *directory, struct error *err) {
    static const char *const parts[] = {
#include "volume_programs.inc"
    };
    for (size_t i = 0; i < COUNT(parts); i++)
        if (!copy(install_path(parts[i]), path_join(directory, parts[i]), false, err)) return false;
    return true;
}

/* As a container's first process, it gets only the signals that it blocks or handles. */
static bool watch_policies(const char *from, const char *to, struct error *err) {
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    while (install_policies(from, to, err))
        if (sigtimedwait(&ending, NULL, &(struct timespec){.tv_sec = WATCH_SECONDS}) > 0) return true;
    return false;
}

static bool add_directory(strings *directories, const char *word) {
    PUSH(directories, text_format("%s%s", *word == '/' ? "" : "/proc/self/cwd/", word));
    return *word && *word != '-';
}

int command_install(char **arguments) {
    const char *equals = strchrnul(*arguments, '='),
               *form = text_slice(*arguments, (size_t)(equals - *arguments));
    bool policies = text_equal(form, "--install-policies"), node = text_equal(form, "--install-node"),
         watch = false, valid = policies || node || text_equal(form, "--install-to");
    strings paths = {0};
    struct error err;
    if (*equals) valid &= add_directory(&paths, equals + 1);
    while (*++arguments)
        if (policies && text_equal(*arguments, "--watch"))
            watch = true;
        else
            valid &= add_directory(&paths, *arguments);
    if (!valid || paths.count != (policies ? 2 : 1)) {
        log_line("error: %s", usage);
        return STATUS_USAGE;
    }
    bool done = policies ? (watch ? watch_policies : install_policies)(paths.items[0], paths.items[1], &err)
                         : (node ? install_node : install_to)(paths.items[0], &err);
    if (!done) log_line("error: %s: %s", form, err.text);
    return done ? 0 : STATUS_INVALID;
}
