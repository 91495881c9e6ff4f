/* The first program of a container, or of an exec: a supervisor whose policy and receipt are the keeper's. */
#include "base/fd.h"
#include "oci/backend.h"
#include "oci/charter.h"
#include "oci/commands.h"
#include "oci/doorbell.h"
#include "oci/paths.h"
#include "runner/receipts/store.h"
#include "runner/run.h"
#include "runner/say.h"

static int keeper = -1;

static bool call_keeper(struct briefing *briefing, struct error *err) {
    const char *name = doorbell_name("self");
    if (!name) return error_set(err, 0, "the container needs /proc and " INSIDE_DIRECTORY " mounted");
    if ((keeper = doorbell_ring(INSIDE_SOCKETS, name)) < 0)
        return error_set(
            err, errno,
            "aasm's createRuntime hook has not run, or its keeper has ended; create the container again");
    return briefing_receive(keeper, briefing, err) ||
           error_wrap(err, "ask the container's keeper for the policy");
}

static bool keep_receipt(const struct stored *run, const char *log, const char *receipt, bool last,
                         struct error *err) {
    char stored = 0;
    return (record_send(keeper, &(struct run_record){run->run_id, log, receipt, run->written, last}) &&
            (!last || read(keeper, &stored, 1) == 1)) ||
           error_set(err, 0, "the container's keeper did not store it");
}

/* The runtime has copied these from the host or the image, and they lead nowhere. */
static void forget_proxies(void) {
    strings names = {0};
    for (char **entry = environ; *entry; entry++) PUSH(&names, text_slice(*entry, strcspn(*entry, "=")));
    EACH (name, &names)
        if (chains_is_variable(*name)) unsetenv(*name);
}

int oci_enter(char **command) {
    struct briefing briefing = {0};
    struct error err;
    documents tiers = {0};
    bool briefed = call_keeper(&briefing, &err) && charter_decode(briefing.tiers, &tiers, &err);
    int channel = briefed && briefing.has_channel ? briefing_take(keeper) : -1,
        hatch = briefed && briefing.has_hatch ? briefing_take(keeper) : -1;
    if (!briefed || (((briefing.has_channel && channel < 0) || (briefing.has_hatch && hatch < 0)) &&
                     !error_set(&err, 0, "the proxy did not come"))) {
        say("error: refusing to launch: %s", err.text);
        return STATUS_REFUSED;
    }
    forget_proxies();
    struct options options = options_defaults();
    const struct patron patron = {oci_backend(&briefing, channel, hatch), briefing.secrets, keep_receipt};
    options.patron = &patron;
    options.backend = patron.backend->id;
    options.policy.tiers = &tiers;
    options.site.state = NULL;
    options.invocation.identity.agent_id = briefing.container;
    for (; *command; command++) PUSH(&options.invocation.argv, *command);
    return run(&options);
}
