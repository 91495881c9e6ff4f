/* From a request to a guest that is ready for its program. */
#include "backends/guest/layout.h"
#include "backends/guest/state.h"
#include "backends/linux/seccomp/built_in.h"
#include "backends/ns/plan.h"
#include "base/fd.h"
#include "base/progress.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/utsname.h>

enum { MAX_FACT_BYTES = 128 };

static void plan_trial(struct guest *guest) {
    struct linux_sandbox *outer = outer_of(guest);
    const unsigned groups =
        guest->runtime->file_server == FILE_SERVER_GOFER ? RULE_GROUP(RULES_NO_LISTENER) : 0;
    outer->plan = (struct launch_plan){
        geteuid(), getegid(), .landlock_abi = linux_host_of(guest->request->capabilities)->landlock_abi,
        .mediated = true, .built_in_filter = built_in_filter(groups)};
    outer->plan.guard.file_server = guest->runtime->file_server;
    launcher_plan_stdio(&outer->plan, &guest->outer_request.stdio);
    guest_layout_for_trial(&outer->plan);
}

/* As on aasm-ns, one of the processes is init. Under gVisor both it and the session's leader have the user's
 * id, and in a machine neither has. The caller's own limit on files is passed on, since the relay lifts it.
 */
static void plan_limits(struct guest *guest, const struct launch_plan *outer) {
    const uint64_t processes = guest->request->services->ceilings.processes;
    struct rlimit file_size;
    EACH (limit, &outer->limits)
        if (limit->resource != RLIMIT_NPROC) PUSH(&guest->program.limits, *limit);
    if (processes)
        PUSH(
            &guest->program.limits,
            (struct process_limit){RLIMIT_NPROC, guest->runtime->is_machine ? processes - 1 : processes + 1});
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur != RLIM_INFINITY)
        PUSH(&guest->program.limits, (struct process_limit){RLIMIT_FSIZE, file_size.rlim_cur});
}

/* The limits and the policy's filters are for the program, and would stop the runtime. */
static void separate_program(struct guest *guest) {
    struct linux_sandbox *outer = outer_of(guest);
    struct launch_plan *plan = &outer->plan;
    const unsigned own = outer->mediator.rule_groups & RULE_GROUP(RULES_NO_PROCESSES);
    guest->program = (struct launch_plan){plan->uid,
                                          plan->gid,
                                          .filter_without_listener = built_in_filter_for_guest(own),
                                          .policy_filter = plan->policy_filter,
                                          .workdir = plan->workdir,
                                          .argv = plan->argv,
                                          .environment = plan->environment};
    plan_limits(guest, plan);
    if (own) plan->built_in_filter = built_in_filter(outer->mediator.rule_groups &= ~own);
    plan->limits.count = 0;
    plan->policy_filter = (struct bytes){0};
    plan->argv = plan->environment = (strings){0};
    plan->workdir = "/";
    PUSH(&plan->argv, RELAY_INSIDE);
}

bool guest_plan(struct guest *guest, struct error *err) {
    struct linux_sandbox *outer = outer_of(guest);
    const struct sandbox_request *request = guest->request;
    struct utsname system = {0};
    outer->guard.plan.file_server = guest->runtime->file_server;
    if (guest->runtime->is_machine) outer->untraced = "a virtual machine cannot share its file with the host";
    if (!request->spec) plan_trial(guest);
    if (request->spec && !(mount_watch_open(&guest->outer->watch, err) && ns_plan(guest->outer, err)))
        return false;
    mount_watch_close(&guest->outer->watch);
    separate_program(guest);
    uname(&system);
    struct guest_launch launch = {
        request->spec, &request->services->ceilings, &outer->plan,
        .setup = {outer->plan.uid, outer->plan.gid, .host_name = text_format("%s", system.nodename)}};
    guest_layout_complete(&launch, guest->runtime);
    if (!guest->runtime->plan(guest->runtime, &launch, err)) return false;
    guest->runtime_plan = launch.runtime;
    guest->runtime_plan.setup = guest_setup_encode(launch.setup);
    guest->runtime_plan.file_bytes = request->services->ceilings.file_bytes;
    return true;
}

bool guest_boot(struct guest *guest, struct error *err) {
    SCOPED_FD sealed = bytes_seal(runtime_plan_encode(guest->runtime_plan));
    if (sealed < 0) return error_set(err, errno, "hand over the runtime's plan");
    if (!launcher_send(&(struct launcher){.channel = guest->relay}, MESSAGE_PLAN, 0, sealed, err) ||
        !ns_build(outer_of(guest), err))
        return false;
    enum start_result result = ns_start(&outer_of(guest)->base, err);
    if (result > START_SETUP_FAILED) return error_set(err, err->errnum, "start %s", guest_relay_path());
    /* The program has not been sent yet. */
    if (err->code == ERROR_MAY_HAVE_STARTED) err->code = ERROR_OTHER;
    return result == START_RUNNING;
}

static const char *text_of(const struct message *message, size_t limit) {
    return text_printable(text_slice(message->error.text, strnlen(message->error.text, limit)));
}

const char *guest_last_words(const struct guest *guest) {
    struct message message;
    bool has_come = fd_receive_data(guest->relay, &message, sizeof message, MSG_DONTWAIT) == sizeof message;
    return has_come ? text_of(&message, sizeof message.error.text) : NULL;
}

/* From init's answer on, no call of the runtime's is let through unchecked. */
static bool end_set_up(struct guest *guest, const char *facts, struct error *err) {
    const struct launcher *launcher = &outer_of(guest)->launcher;
    const strings words = text_split(facts, ' ');
    struct message answer;
    if (!launcher_send(launcher, MESSAGE_GUEST_UP, 0, -1, err)) return false;
    if (TEMP_FAILURE_RETRY(read(launcher->channel, &answer, sizeof answer)) != sizeof answer ||
        answer.kind != MESSAGE_GUEST_UP)
        return error_set(err, 0, "%s ended as it came up", guest->runtime->name);
    if (words.count == 2)
        event_emit(&guest->request->sink,
                   (struct run_event){EVENT_GUEST, .guest = {words.items[0], words.items[1]}});
    return guest->is_up = true;
}

static int watch_for_end(void) {
    sigset_t set;
    sigemptyset(&set);
    for (const int *signal = (const int[]){SIGHUP, SIGINT, SIGQUIT, SIGTERM, 0}; *signal; signal++)
        sigaddset(&set, *signal);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

bool guest_await_boot(struct guest *guest, bool yields, struct error *err) {
    const struct guest_runtime *runtime = guest->runtime;
    struct message message = {.error.text = "it was killed"};
    SCOPED_FD signals = yields ? watch_for_end() : -1;
    struct pollfd sources[] = {{guest->relay, POLLIN, 0}, {signals, POLLIN, 0}};
    if (guest->is_up) return true;
    PROGRESS_SCOPE(text_format("starting %s", runtime->name), 0);
    if (progress_poll(sources, COUNT(sources), runtime->boot_seconds * 1000) <= 0)
        return error_set(err, 0, "%s did not come up in %d s", runtime->name, runtime->boot_seconds);
    if (!sources[0].revents) return true;
    if (fd_receive_data(guest->relay, &message, sizeof message, 0) == sizeof message &&
        message.kind == MESSAGE_GUEST_UP)
        return end_set_up(guest, text_of(&message, MAX_FACT_BYTES), err);
    return error_set(err, 0, "%s did not come up: %s", runtime->name,
                     text_of(&message, sizeof message.error.text));
}
