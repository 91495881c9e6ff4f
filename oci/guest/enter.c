/* The first program of a container, or of an exec: a supervisor whose policy and receipt are the keeper's. */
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

static int keeper = -1;

static bool call_keeper(struct error *err) {
    const char *name = access("/proc/self", F_OK) == 0 ? doorbell_own_name() : NULL;
    if (!name) return error_set(err, 0, "the container needs /proc and " INSIDE_DIRECTORY " mounted");
    return (keeper = doorbell_ring(INSIDE_SOCKETS, name)) >= 0 ||
           error_set(err, errno,
                     "aasm's createRuntime hook has not run, or its keeper has ended; create the container "
                     "again, through aasm-oci");
}

static bool hear_keeper(struct briefing *briefing, documents *tiers, struct error *err) {
    return (briefing_receive(keeper, briefing, err) ||
            error_wrap(err, "ask the container's keeper for the policy")) &&
           charter_decode(briefing->tiers, tiers, err);
}

static bool not_stored(struct error *err) {
    return error_set(err, 0, "the container's keeper did not store it");
}

static bool keep_receipt(const struct stored *run, const char *log, const char *receipt, bool last,
                         struct error *err) {
    return record_send(keeper, &(struct run_record){run->run_id, log, receipt, run->written, last}) ||
           not_stored(err);
}

static bool confirm_receipt(struct error *err) { return read(keeper, &(char){0}, 1) == 1 || not_stored(err); }

/* The runtime has copied these from the host or the image, and they lead nowhere. */
static void forget_proxies(void) {
    strings names = {0};
    for (char **entry = environ; *entry; entry++) PUSH(&names, text_slice(*entry, strcspn(*entry, "=")));
    EACH (name, &names)
        if (chains_is_variable(*name)) unsetenv(*name);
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
static void find_homes(struct site *site) {
    const char *const homes[] = {"/root", context_home_of(geteuid())};
    for (size_t i = 0; i < COUNT(homes); i++)
        if (homes[i] && !(site->home && text_equal(homes[i], site->home))) PUSH(&site->other_homes, homes[i]);
    strings_sort_unique(&site->other_homes);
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
    struct briefing briefing = {0};
    struct error err;
    documents tiers = {0};
    bool called = call_keeper(&err);
    /* While the keeper works out its answer. */
    forget_proxies();
    struct options options = options_defaults();
    find_homes(&options.site);
    keep_descriptors(&options.invocation);
    bool briefed = called && hear_keeper(&briefing, &tiers, &err);
    int channel = briefed && briefing.has_channel ? briefing_take(keeper) : -1,
        hatch = briefed && briefing.has_hatch ? briefing_take(keeper) : -1;
    if (!briefed || (((briefing.has_channel && channel < 0) || (briefing.has_hatch && hatch < 0)) &&
                     !error_set(&err, 0, "the proxy did not come"))) {
        say("error: refusing to launch: %s", err.text);
        return STATUS_REFUSED;
    }
    const struct patron patron = {oci_backend(&briefing, channel, hatch), briefing.secrets, keep_receipt,
                                  confirm_receipt};
    options.patron = &patron;
    options.backend = patron.backend->id;
    options.policy.tiers = &tiers;
    options.site.state = NULL;
    options.site.hidden = briefing.hidden;
    EACH (path, &briefing.protected) PUSH(&options.site.programs, *path);
    options.invocation.identity.agent_id = briefing.container;
    for (; *command; command++) PUSH(&options.invocation.argv, *command);
    return run(&options);
}
