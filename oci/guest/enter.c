/* The first program of a container, or of an exec: a supervisor that gets its policy from the monitor. */
#include "base/fd.h"
#include "base/number.h"
#include "oci/commands.h"
#include "oci/guest/monitor_client.h"
#include "runner/context.h"
#include "runner/log.h"
#include "runner/run/run.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>

enum { MAX_DESCRIPTORS = 1 << 20 };

/* The runtime has copied these from the host or the image, and the sandbox cannot reach their proxies. The
 * names stay, so that the run can say that it dropped them. */
static void blank_proxy_variables(void) {
    strings names = {0};
    for (char **entry = environ; *entry; entry++) PUSH(&names, text_slice(*entry, strcspn(*entry, "=")));
    EACH (name, &names)
        if (upstream_proxies_is_variable(*name)) setenv(*name, "", 1);
}

/* A runtime leaves open only the descriptors that it was asked to pass on. */
static bool keep_descriptors(struct invocation *invocation, struct error *err) {
    strings names = {0};
    uint64_t fd = 0;
    if (!directory_names("/proc/self/fd", MAX_DESCRIPTORS, &names))
        return error_set(err, errno, "list /proc/self/fd");
    EACH (name, &names)
        if (number_parse(*name, INT_MAX, &fd) && fd > STDERR_FILENO && fcntl((int)fd, F_GETFD) == 0)
            PUSH(&invocation->kept_fds, (int)fd);
    return true;
}

/* The image chooses HOME, so credentials are also denied in root's home and the account's. */
static void find_homes(struct host_env *host_env) {
    const char *const homes[] = {"/root", context_home_of(geteuid())};
    for (size_t i = 0; i < COUNT(homes); i++)
        if (homes[i] && !(host_env->home && text_equal(homes[i], host_env->home)))
            PUSH(&host_env->other_homes, homes[i]);
    strings_sort_unique(&host_env->other_homes);
}

static void exit_on_signal(int signal) { _exit(STATUS_SIGNALLED + signal); }

/* The kernel drops a signal that PID 1 has no handler for, so a container that was stopped while it started
 * would run its program. Once there is a program, the supervisor blocks these and passes them on. */
static void catch_termination_signals(void) {
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < COUNT(signals); i++)
        if (signal(signals[i], exit_on_signal) == SIG_IGN) signal(signals[i], SIG_IGN);
}

int oci_enter(char **command) {
    if (getpid() == 1) catch_termination_signals();
    struct monitor_client monitor;
    struct error err;
    struct options options = options_defaults();
    if (!monitor_client_open(&monitor, &err) || !keep_descriptors(&options.invocation, &err)) {
        log_line("error: refusing to launch: %s", err.text);
        return STATUS_REFUSED;
    }
    /* It fails once aasm-exec has closed the listener. Until then the sandbox could not have one. */
    if (monitor.setup.notifies_execve) execve("", command, environ);
    if (monitor.setup.egress_mode != EGRESS_CLOSED) blank_proxy_variables();
    find_homes(&options.host_env);
    options.host_link = &monitor.link;
    options.backend = monitor.link.backend->id;
    options.policy.tiers = &monitor.tiers;
    options.host_env.state = NULL;
    options.host_env.masked = monitor.setup.masked;
    EACH (path, &monitor.setup.protected) PUSH(&options.host_env.programs, *path);
    options.invocation.identity.agent_id = monitor.setup.container;
    for (; *command; command++) PUSH(&options.invocation.argv, *command);
    return run(&options);
}
