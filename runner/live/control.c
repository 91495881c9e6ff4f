#include "runner/live/control.h"

#include "runner/control/running.h"
#include "runner/control/server.h"
#include "runner/exec/server.h"
#include "runner/live/network.h"
#include "runner/log.h"
#include "runner/run/record.h"
#include "runner/state.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

enum { MAX_COMMAND_BYTES = 1024, SWEEP_MILLISECONDS = 1000 };

struct run_control {
    struct run *run;
    struct supervisor *supervisor;
    struct registration registration;
    struct control_server *server;
    struct exec_server *execs;
    struct loop_source sweep, grace;
};

static void on_changed(struct live_change *change, bool has_failed, const char *text) {
    control_reply(change->owner, has_failed, text);
}

static void change_network(const struct run_control *control, struct control_client *client,
                           const struct control_request *request, enum live_action action, const char *by) {
    struct live_change *change = control_alloc(client, sizeof *change);
    *change = (struct live_change){action, request->subject, action == LIVE_ALLOW ? request->seconds : 0,
                                   by,     on_changed,       .owner = client};
    live_network_change(control->run->live, change);
}

static void on_grace_over(void *owner) {
    supervisor_end(((const struct run_control *)owner)->supervisor, SIGKILL);
}

static void stop(struct run_control *control, struct control_client *client, uint32_t seconds) {
    record_change(control->run, (struct log_entry){
                                    "change", "supervisor", DOMAIN_COUNT, "stop",
                                    .detail = text_format("by aasm stop, with %u s before a kill", seconds)});
    supervisor_end(control->supervisor, SIGTERM);
    loop_after(supervisor_loop(control->supervisor), &control->grace,
               seconds < INT_MAX / 1000 ? (int)seconds * 1000 : INT_MAX, on_grace_over, control);
    control_reply(client, false, "");
}

static void on_request(void *owner, struct control_client *client, const struct control_request *request) {
    struct run_control *control = owner;
    switch ((enum control_kind)request->kind) {
    case CONTROL_ALLOW: change_network(control, client, request, LIVE_ALLOW, "aasm allow"); break;
    case CONTROL_REVOKE: change_network(control, client, request, LIVE_REVOKE, "aasm revoke"); break;
    case CONTROL_PUBLISH_PORT: change_network(control, client, request, LIVE_PUBLISH, "aasm publish"); break;
    case CONTROL_STOP: stop(control, client, request->seconds); break;
    case CONTROL_EXEC: exec_server_accept(&control->execs, control->run, control->supervisor, client); break;
    case CONTROL_KIND_COUNT: break;
    }
}

/* Listing removes what killed runs have left. */
static void sweep(void *owner) {
    running_list_all(((const struct run_control *)owner)->run->options->host_env.state);
}

static const char *command_of(const struct run *run) {
    strings words = {0};
    EACH (word, &run->options->invocation.argv) PUSH(&words, text_for_shell(*word));
    return text_format("%.*s", MAX_COMMAND_BYTES, strings_join(&words, " "));
}

void run_control_start(struct run *run, struct supervisor *supervisor) {
    const struct host_env *host_env = &run->options->host_env;
    struct run_control *control = run->control = NEW(struct run_control);
    struct timespec now = {0};
    struct error err;
    *control = (struct run_control){run, supervisor, .registration = REGISTRATION_NONE};
    run->live = live_network_create(run, supervisor);
    if (!run->has_state || run->options->host_link) return;
    clock_gettime(CLOCK_REALTIME, &now);
    struct running entry = {run->spec.invocation.identity.session_id,
                            state_project(host_env),
                            run->report.candidate->backend->id,
                            command_of(run),
                            (uint64_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000),
                            (uint32_t)getpid()};
    if (!running_register(host_env->state, &entry, &control->registration, &err)) {
        if (err.errnum != EROFS && err.errnum != EACCES)
            log_line("warning: aasm ps will not list this run: %s", err.text);
        return;
    }
    control->server = control_server_start(supervisor_loop(supervisor), control->registration.listener,
                                           on_request, control);
    loop_after(supervisor_loop(supervisor), &control->sweep, SWEEP_MILLISECONDS, sweep, control);
}

void run_control_stop(struct run *run) {
    struct run_control *control = run->control;
    if (!control) return;
    loop_cancel(&control->sweep);
    loop_cancel(&control->grace);
    live_network_stop(run->live);
    exec_server_stop(control->execs);
    control_server_stop(control->server);
    running_unregister(&control->registration);
    run->control = NULL;
}
