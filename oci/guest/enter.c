/* The first program of a container, or of an exec: a supervisor whose policy and receipt are the monitor's.
 */
#include "base/fd.h"
#include "base/number.h"
#include "oci/commands.h"
#include "oci/container_policy.h"
#include "oci/guest/backend.h"
#include "oci/monitor_socket.h"
#include "oci/paths.h"
#include "runner/context.h"
#include "runner/log.h"
#include "runner/receipts/store.h"
#include "runner/run/run.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>

enum { MAX_DESCRIPTORS = 4096 };

static int monitor = -1;

static bool connect_to_monitor(struct error *err) {
    const char *name = access("/proc/self", F_OK) == 0 ? monitor_socket_own_name() : NULL;
    if (!name) return error_set(err, 0, "the container needs /proc and " INSIDE_DIRECTORY " mounted");
    return (monitor = monitor_socket_connect(INSIDE_SOCKETS, name)) >= 0 ||
           error_set(err, errno,
                     "aasm's createRuntime hook has not run, or its monitor has ended; create the container "
                     "again, through aasm-oci");
}

static bool receive_setup(struct guest_setup *setup, documents *tiers, struct error *err) {
    return (guest_setup_receive(monitor, setup, err) ||
            error_wrap(err, "ask the container's monitor for the policy")) &&
           container_policy_decode(setup->tiers, tiers, err);
}

static bool not_stored(struct error *err) {
    return error_set(err, 0, "the container's monitor did not store it");
}

static bool keep_receipt(const struct stored *run, const char *log, const char *receipt, bool last,
                         struct error *err) {
    return record_send(monitor, &(struct run_record){run->run_id, log, receipt, run->written, last}) ||
           not_stored(err);
}

static bool confirm_receipt(struct error *err) {
    return read(monitor, &(char){0}, 1) == 1 || not_stored(err);
}

/* The runtime has copied these from the host or the image, and they lead nowhere. */
static void forget_proxies(void) {
    strings names = {0};
    for (char **entry = environ; *entry; entry++) PUSH(&names, text_slice(*entry, strcspn(*entry, "=")));
    EACH (name, &names)
        if (upstream_proxies_is_variable(*name)) unsetenv(*name);
}

/* A runtime leaves open only those that it was asked to pass on. */
static void keep_descriptors(struct invocation *invocation) {
    strings names = {0};
    uint64_t fd = 0;
    if (!directory_names("/proc/self/fd", MAX_DESCRIPTORS, &names)) return;
    EACH (name, &names)
        if (number_parse(*name, INT_MAX, &fd) && fd > STDERR_FILENO && fcntl((int)fd, F_GETFD) == 0)
            PUSH(&invocation->kept_fds, (int)fd);
}

/* The image chooses HOME, so it alone does not say where the keys are. */
static void find_homes(struct host_env *host_env) {
    const char *const homes[] = {"/root", context_home_of(geteuid())};
    for (size_t i = 0; i < COUNT(homes); i++)
        if (homes[i] && !(host_env->home && text_equal(homes[i], host_env->home)))
            PUSH(&host_env->other_homes, homes[i]);
    strings_sort_unique(&host_env->other_homes);
}

static void give_up(int signal) { _exit(STATUS_SIGNALLED + signal); }

/* The kernel drops a signal that PID 1 has no handler for, so a container that was stopped while it started
 * would run its program. Once there is a program, the supervisor blocks these and passes them on. */
static void heed_requests_to_end(void) {
    static const int requests[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < COUNT(requests); i++)
        if (signal(requests[i], give_up) == SIG_IGN) signal(requests[i], SIG_IGN);
}

int oci_enter(char **command) {
    if (getpid() == 1) heed_requests_to_end();
    struct guest_setup setup = {0};
    struct error err;
    documents tiers = {0};
    bool called = connect_to_monitor(&err);
    /* While the monitor works out its answer. */
    forget_proxies();
    struct options options = options_defaults();
    find_homes(&options.host_env);
    keep_descriptors(&options.invocation);
    bool briefed = called && receive_setup(&setup, &tiers, &err);
    int channel = briefed && setup.has_channel ? monitor_receive_fd(monitor) : -1,
        fd_channel = briefed && setup.has_fd_channel ? monitor_receive_fd(monitor) : -1;
    if (!briefed || (((setup.has_channel && channel < 0) || (setup.has_fd_channel && fd_channel < 0)) &&
                     !error_set(&err, 0, "the proxy did not come"))) {
        log_line("error: refusing to launch: %s", err.text);
        return STATUS_REFUSED;
    }
    const struct patron patron = {oci_backend(&setup, channel, fd_channel), setup.secrets, keep_receipt,
                                  confirm_receipt};
    options.patron = &patron;
    options.backend = patron.backend->id;
    options.policy.tiers = &tiers;
    options.host_env.state = NULL;
    options.host_env.masked = setup.masked;
    EACH (path, &setup.protected) PUSH(&options.host_env.programs, *path);
    options.invocation.identity.agent_id = setup.container;
    for (; *command; command++) PUSH(&options.invocation.argv, *command);
    return run(&options);
}
