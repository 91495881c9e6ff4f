#include "cgroup/systemd.h"

#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/spawn.h"

#include <sys/socket.h>

const char *systemd_helper_path(void) { return install_path("libexec/aasm/aasm-systemd"); }

bool systemd_is_running(void) { return access("/run/systemd/system", F_OK) == 0; }

bool systemd_has_manager(void) {
    return systemd_is_running() &&
           (geteuid() == 0 || access(text_format("/run/user/%u/systemd", geteuid()), F_OK) == 0);
}

/* The helper answers with a struct error, whose text is empty for a yes. */
static bool ask(bool user_manager, const char *question, const char *about, struct process *helper,
                struct error *err) {
    const char *const argv[] = {"aasm-systemd", user_manager ? SYSTEMD_USER : SYSTEMD_SYSTEM, question, about,
                                NULL};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "socketpair");
    SCOPED_FD ours = ends[0];
    bool started = spawn_service(systemd_helper_path(), argv, ends[1], ends[1], helper, err);
    close(ends[1]);
    if (!started) return false;
    if (TEMP_FAILURE_RETRY(read(ours, err, sizeof *err)) != sizeof *err)
        return error_set(err, 0, "aasm-systemd ended without an answer");
    return !*err->text;
}

bool systemd_delegates(const char *unit, bool user_manager) {
    struct process helper = {0};
    struct error err;
    bool delegates = ask(user_manager, SYSTEMD_ASK_DELEGATED, unit, &helper, &err);
    process_kill(&helper);
    return delegates;
}

bool systemd_start_scope(pid_t process, struct process *helper, struct error *err) {
    return ask(geteuid() != 0, SYSTEMD_ASK_SCOPE, text_format("%d", process), helper, err) ||
           error_wrap(err, "ask systemd for a scope");
}
