#include "backends/guest/sandbox.h"

#include "backends/guest/state.h"
#include "backends/ns/backend.h"
#include "backends/ns/network.h"
#include "base/fd.h"
#include "netns/addresses.h"
#include "policy/lower/environment.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

enum { LISTEN_MILLISECONDS = 1000, START_MILLISECONDS = 120000 };

static struct guest *guest_of(struct sandbox *base) { return CONTAINER_OF(base, struct guest, base); }

static void warn(const struct guest *guest, const char *text) {
    event_emit(&guest->request->sink, (struct run_event){EVENT_WARNING, .text = text});
}

static void on_program_event(void *owner, const struct exec_event *event) {
    struct guest *guest = owner;
    guest->last = *event;
    if (event->kind == EXEC_FAILED) guest->failure = *event->error;
    if (event->kind == EXEC_STOPPED)
        event_emit(&guest->request->sink, (struct run_event){EVENT_STOPPED, .signal = event->signal});
}

static struct exit_status programs_exit(struct guest *guest) {
    guest_session_close(guest->sessions);
    const char *words = guest->last.kind == EXEC_EXITED ? NULL : guest_last_words(guest);
    if (words) warn(guest, text_format("%s failed while the program ran: %s", guest->runtime->name, words));
    if (guest->sessions->write_error)
        warn(guest, text_format("some of the program's output could not be written: %s",
                                strerror(guest->sessions->write_error)));
    return guest->last.kind == EXEC_EXITED ? guest->last.exit : (struct exit_status){0, SIGKILL};
}

/* The sandbox's stops, status and system calls are the relay's and the runtime's, and not the program's. */
static void on_outer_event(void *owner, const struct run_event *event) {
    struct guest *guest = owner;
    struct run_event passed = *event;
    if (event->kind == EVENT_STOPPED ||
        (event->kind == EVENT_VERIFIED && event->note.domain == DOMAIN_SYSCALL) ||
        (event->kind == EVENT_DENIED && !event->denial.path))
        return;
    if (event->kind == EVENT_EXITED) passed.exit = programs_exit(guest);
    event_emit(&guest->request->sink, passed);
}

static struct guest *guest_new(const struct backend *backend, const struct sandbox_request *request) {
    struct guest *guest = NEW(struct guest);
    guest->base = (struct sandbox){backend, -1, -1, -1};
    guest->runtime = guest_host_of(request->capabilities)->runtime;
    guest->request = request;
    guest->relay = -1;
    guest->outer_request = *request;
    guest->outer_request.stdio = (struct stdio){0};
    guest->outer_request.sink = (struct event_sink){on_outer_event, guest};
    guest->outer = ns_sandbox_new(&ns_backend, &guest->outer_request);
    return guest;
}

bool guest_check(const struct backend *self, const struct sandbox_request *request, struct error *err) {
    return guest_plan(guest_new(self, request), err);
}

static bool launch_relay(struct guest *guest, struct error *err) {
    struct stdio *stdio = &guest->outer_request.stdio;
    struct launcher relay = LAUNCHER_NONE;
    SCOPED_FD theirs = -1;
    SCOPED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0) return error_set(err, errno, "/dev/null");
    if (!launcher_open_channel(&relay, &theirs, err)) return false;
    guest->relay = relay.channel;
    for (int fd = 0; fd <= RELAY_CHANNEL; fd++)
        PUSH(&stdio->fds, (struct spawn_fd){fd == RELAY_CHANNEL ? theirs : nothing, fd});
    return ns_spawn(outer_of(guest), err) && guest_plan(guest, err) && guest_boot(guest, err);
}

/* It waits for the relay to listen, so that a port works once it is said to. */
static bool forward_port(const struct guest *guest, enum message_kind kind, uint32_t port,
                         struct error *err) {
    struct launcher done = LAUNCHER_NONE;
    SCOPED_FD theirs = -1;
    if (poll(&(struct pollfd){guest->relay, POLLOUT, 0}, 1, LISTEN_MILLISECONDS) <= 0)
        return error_set(err, 0, "the sandbox is busy; try again");
    if (!launcher_open_channel(&done, &theirs, err)) return false;
    SCOPED_FD ours = done.channel;
    if (!launcher_send(&(struct launcher){.channel = guest->relay}, kind, (int)port, theirs, err))
        return false;
    fd_drop(&theirs);
    poll(&(struct pollfd){ours, POLLIN, 0}, 1, LISTEN_MILLISECONDS);
    return true;
}

static bool forward_published(const struct guest *guest, const struct network_spec *network,
                              struct error *err) {
    EACH (port, &network->published)
        if (guest->runtime->is_machine && !network_publishes(&guest->request->services->ports, *port) &&
            !forward_port(guest, MESSAGE_LISTEN, port->inside, err))
            return false;
    return true;
}

static bool forward_first_ports(const struct guest *guest, struct error *err) {
    const struct services *services = guest->request->services;
    if (!guest->runtime->is_machine) return true;
    EACH (port, &services->network.host_ports)
        if (!forward_port(guest, MESSAGE_LISTEN_IN_GUEST, *port, err)) return false;
    EACH (port, &services->network.published)
        if (!forward_port(guest, MESSAGE_LISTEN, port->inside, err)) return false;
    return services->egress_mode != EGRESS_VARIABLES ||
           forward_port(guest, MESSAGE_LISTEN_IN_GUEST, PROXY_PORT, err);
}

static bool connect_proxy(struct sandbox *base, struct proxy_client *proxy,
                          const struct network_spec *network, struct error *err) {
    return ns_network_hooks.connect(&outer_of(guest_of(base))->base, proxy, network, err) &&
           forward_published(guest_of(base), network, err);
}

static bool extend(struct sandbox *base, const struct network_spec *network, struct error *err) {
    return ns_network_hooks.extend(&outer_of(guest_of(base))->base, network, err) &&
           forward_published(guest_of(base), network, err);
}

static const struct network_hooks network_hooks = {connect_proxy, .extend = extend};

/* It waits for the boot, which so counts against no ceiling on time, and whose facts are in the first
 * receipt. */
bool guest_create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                  struct error *err) {
    struct guest *guest = guest_new(self, request);
    struct guest_session *session = guest->sessions;
    *out = &guest->base;
    request->services->network_hooks = &network_hooks;
    if (!launch_relay(guest, err) || !guest_await_boot(guest, true, err) ||
        !guest_session_open(session, guest->relay, &request->stdio, err))
        return false;
    session->observer = on_program_event;
    session->owner = guest;
    guest->base =
        (struct sandbox){self, outer_of(guest)->base.exited, session->channel, fd_take(&session->terminal)};
    return true;
}

bool guest_try(const struct backend *backend, const struct capabilities *capabilities, struct error *err) {
    static const struct plan nothing_enforced;
    struct sandbox_request request = {NULL,
                                      capabilities,
                                      &nothing_enforced,
                                      NEW(struct services),
                                      .loop = loop_create(err),
                                      .sink = {event_ignore, NULL}};
    if (!request.loop) return false;
    struct guest *guest = guest_new(backend, &request);
    bool has_booted = launch_relay(guest, err) && guest_await_boot(guest, false, err);
    guest_kill(&guest->base);
    guest_stop(&guest->base, &(struct rusage){0});
    guest_destroy(&guest->base);
    loop_destroy(request.loop);
    return has_booted;
}

/* As under nohup. */
static uint64_t ignored_signals(void) {
    uint64_t ignored = 0;
    struct sigaction action;
    for (int signal = 1; signal < NSIG; signal++)
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored |= (uint64_t)1 << (signal - 1);
    return ignored;
}

enum start_result guest_start(struct sandbox *base, struct error *err) {
    struct guest *guest = guest_of(base);
    struct guest_session *session = guest->sessions;
    session->plan.ignored_signals = ignored_signals();
    if (!guest_await_boot(guest, false, err) || !forward_first_ports(guest, err) ||
        !guest_session_start(session, &guest->program, &guest->request->stdio, err))
        return START_SETUP_FAILED;
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){session->channel, POLLIN, 0}, 1, START_MILLISECONDS));
    guest_session_on_message(session);
    if (guest->last.kind != EXEC_STARTED) return *err = guest->failure, guest->last.result;
    loop_when_readable(guest->request->loop, &session->messages, session->channel, guest_session_on_message,
                       session);
    return START_RUNNING;
}

/* The descriptor's number may be another's once the session has closed. */
void guest_signal(struct sandbox *base, int signal, enum signal_target target) {
    if (guest_of(base)->sessions->is_in_use) linux_sandbox_signal(base, signal, target);
}

void guest_set_foreground(struct sandbox *base, bool foreground) {
    if (guest_of(base)->sessions->is_in_use) linux_sandbox_set_foreground(base, foreground);
}

void guest_kill(struct sandbox *base) { ns_kill(&outer_of(guest_of(base))->base); }

struct trace guest_read_trace(struct sandbox *base, struct trace_cursor *cursor) {
    return ns_read_trace(&outer_of(guest_of(base))->base, cursor);
}

void guest_stop(struct sandbox *base, struct rusage *usage) {
    struct guest *guest = guest_of(base);
    guest->sessions->observer = NULL;
    for (size_t i = 0; i < MAX_SESSIONS; i++) guest_session_close(&guest->sessions[i]);
    ns_stop(&outer_of(guest)->base, usage);
    /* That was the relay's, and says nothing of the job. */
    *usage = (struct rusage){0};
}

void guest_destroy(struct sandbox *base) {
    fd_drop(&guest_of(base)->relay);
    ns_destroy(&outer_of(guest_of(base))->base);
}

static bool start_exec(const struct guest *guest, struct guest_session *session,
                       const struct exec_request *request, struct error *err) {
    struct launch_plan program = guest->program;
    program.argv = request->argv;
    program.environment = (strings){0};
    EACH (entry, &guest->program.environment) PUSH(&program.environment, *entry);
    if (*request->term) environment_set(&program.environment, "TERM", request->term);
    if (poll(&(struct pollfd){guest->relay, POLLOUT, 0}, 1, 0) <= 0)
        return error_set(err, 0, "the sandbox is busy; try again");
    return guest_session_open(session, guest->relay, &request->stdio, err) &&
           guest_session_start(session, &program, &request->stdio, err);
}

struct exec *guest_exec(struct sandbox *base, const struct exec_request *request, struct error *err) {
    struct guest *guest = guest_of(base);
    struct guest_session *session = guest->sessions + 1;
    while (session < guest->sessions + MAX_SESSIONS && session->is_in_use) session++;
    if (session == guest->sessions + MAX_SESSIONS) {
        error_set(err, 0, "%d earlier execs are still running in the sandbox; end some of those",
                  MAX_SESSIONS - 1);
        return NULL;
    }
    if (!start_exec(guest, session, request, err)) {
        session->observer = NULL;
        guest_session_close(session);
        return NULL;
    }
    session->observer = request->observer;
    session->owner = request->owner;
    loop_when_readable(guest->request->loop, &session->messages, session->channel, guest_session_on_message,
                       session);
    return &session->base;
}
