#include "runner/supervisor/supervisor.h"

#include "base/fd.h"
#include "runner/log.h"
#include "runner/supervisor/job_control.h"
#include "runner/supervisor/recorder.h"

#include <fcntl.h>
#include <signal.h>

struct supervisor {
    const struct backend *backend;
    struct sandbox_request request;
    struct services services;
    struct sandbox *sandbox;
    struct job_control job;
    struct recorder recorder;
    struct collector *collector;   /* or NULL */
    supervisor_observer *observer; /* or NULL */
    void *observers_owner;
    struct event_sink listener; /* or zeroed */
    const struct plan *widest_plan;
    struct run_end end;
    bool exited;
};

static void on_event(void *owner, const struct run_event *event) {
    struct supervisor *supervisor = owner;
    struct record news;
    if (event->kind == EVENT_USED) {
        collector_add(supervisor->collector, &event->use);
        return;
    }
    bool is_new = recorder_add(&supervisor->recorder, event, &news);
    if (supervisor->observer) supervisor->observer(supervisor->observers_owner, is_new ? &news : NULL);
    if (supervisor->listener.receive) event_emit(&supervisor->listener, *event);
    if (event->kind == EVENT_STOPPED) job_control_on_stop(&supervisor->job, event->signal);
    if (event->kind != EVENT_EXITED) return;
    supervisor->end.exit = event->exit;
    supervisor->exited = true;
}

static struct stdio stdio_of(const struct invocation *invocation) {
    struct stdio stdio = {.terminal_fds = invocation->terminal_fds};
    for (int fd = 0; fd <= STDERR_FILENO; fd++) PUSH(&stdio.fds, (struct spawn_fd){fd, fd});
    EACH (fd, &invocation->kept_fds) PUSH(&stdio.fds, (struct spawn_fd){*fd, *fd});
    return stdio;
}

bool supervisor_create(const struct candidate *candidate, const struct spec *spec,
                       const struct services *services, struct proxy_client *shared_proxy,
                       struct supervisor **out) {
    struct supervisor *supervisor = *out = NEW(struct supervisor);
    struct sandbox_request *request = &supervisor->request;
    struct error *err = &supervisor->end.start.error;
    supervisor->backend = candidate->backend;
    supervisor->services = *services;
    supervisor->collector = spec->invocation.learn ? collector_create(spec) : NULL;
    supervisor->widest_plan = &candidate->plan;
    supervisor->end.start.result = START_SETUP_FAILED;
    *request = (struct sandbox_request){spec,
                                        &candidate->capabilities,
                                        &candidate->plan,
                                        &supervisor->services,
                                        stdio_of(&spec->invocation),
                                        .sink = {on_event, supervisor}};
    job_control_init(&supervisor->job, &request->stdio);
    if (!services_start(&supervisor->services, shared_proxy, &request->sink, err)) return false;
    if (!terminal_find_kept(&request->stdio, err)) return false;
    if (spec->network.asks && request->stdio.terminal_fds &&
        !terminal_pipes_insert(&supervisor->job.question.pipes, &request->stdio, err))
        return false;
    if (!(request->loop = loop_create(err))) return false;
    if (!job_control_block_signals(&supervisor->job, err)) return false;
    if (!supervisor->backend->create(supervisor->backend, request, &supervisor->sandbox, err)) return false;
    if (!services_watch(&supervisor->services, supervisor->sandbox, request->loop, err)) return false;
    return job_control_attach(&supervisor->job, supervisor->sandbox, request->loop, err);
}

/* So that a pipe ends when the program closes it. We keep standard error, and the terminal. */
static void release_descriptors(const struct stdio *stdio) {
    SCOPED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    EACH (fd, &stdio->fds) {
        bool is_terminal = fd->ours <= STDERR_FILENO && stdio->terminal_fds >> fd->ours & 1;
        if (nothing >= 0 && fd->ours != STDERR_FILENO && !is_terminal) dup2(nothing, fd->ours);
    }
}

bool supervisor_start(struct supervisor *supervisor) {
    struct start *start = &supervisor->end.start;
    start->result = supervisor->backend->start(supervisor->sandbox, &start->error);
    if (start->result != START_RUNNING) return false;
    release_descriptors(&supervisor->request.stdio);
    job_control_start(&supervisor->job);
    return true;
}

void supervisor_observe(struct supervisor *supervisor, supervisor_observer *observer, void *owner) {
    supervisor->observer = observer;
    supervisor->observers_owner = owner;
}

void supervisor_listen(struct supervisor *supervisor, struct event_sink listener) {
    supervisor->listener = listener;
}

struct terminal_question *supervisor_question(struct supervisor *supervisor) {
    return &supervisor->job.question;
}

struct collector *supervisor_collector(const struct supervisor *supervisor) {
    return supervisor->collector;
}

struct trace supervisor_read_trace(const struct supervisor *supervisor, struct trace_cursor *cursor) {
    return supervisor->backend->read_trace(supervisor->sandbox, cursor);
}

void supervisor_end(struct supervisor *supervisor, int signal) {
    supervisor->job.asked_to_end = true;
    if (signal == SIGKILL)
        sandbox_kill(supervisor->sandbox, &supervisor->services.group);
    else
        supervisor->backend->signal(supervisor->sandbox, signal, SIGNAL_PROGRAM);
}

struct exec *supervisor_exec(struct supervisor *supervisor, const struct exec_request *request,
                             struct error *err) {
    return supervisor->backend->exec(supervisor->sandbox, request, err);
}

void supervisor_set_plan(struct supervisor *supervisor, const struct plan *plan) {
    supervisor->widest_plan = plan;
}

struct services *supervisor_services(struct supervisor *supervisor) {
    return &supervisor->services;
}

struct loop *supervisor_loop(const struct supervisor *supervisor) {
    return supervisor->request.loop;
}

const struct event_sink *supervisor_sink(const struct supervisor *supervisor) {
    return &supervisor->request.sink;
}

void supervisor_wait(struct supervisor *supervisor) {
    struct error err;
    /* With no loop the sandbox cannot be served, so supervisor_stop kills it. */
    if (loop_run(supervisor->request.loop, &supervisor->exited, &err)) return;
    supervisor->end.exit.signal = SIGKILL;
    log_line("error: %s; the program is killed", err.text);
}

struct run_end supervisor_stop(struct supervisor *supervisor) {
    struct run_end *end = &supervisor->end;
    struct job_control *job = &supervisor->job;
    services_stop_sandbox(&supervisor->services, supervisor->sandbox, end->exit);
    const char *ceiling = services_ceiling_reached(&supervisor->services);
    if (end->start.result != START_RUNNING && ceiling) {
        error_set(&end->start.error, 0, "%s was reached before the program started; raise it", ceiling);
        end->start.result = START_SETUP_FAILED;
    }
    if (supervisor->services.limit_hit == LIMIT_HIT_LAPSE) end->lapsed = supervisor->services.watchdog.ending;
    end->timed_out = end->lapsed || supervisor->services.limit_hit == LIMIT_HIT_WALL_CLOCK;
    end->asked_to_end = job->asked_to_end;
    end->interrupted = job->interrupted;
    end->interrupted_by_key = job->terminal.holding && job->terminal.last_signal_key == SIGINT;
    /* After a failed set-up, a shared proxy is still needed for the next attempt. */
    if (end->start.result != START_SETUP_FAILED) services_drain_proxy(&supervisor->services);
    job_control_stop(job, end->exit.signal != 0);
    return *end;
}

void supervisor_destroy(struct supervisor *supervisor) {
    if (supervisor->sandbox) supervisor->backend->destroy(supervisor->sandbox);
    services_destroy(&supervisor->services);
    job_control_destroy(&supervisor->job);
    loop_destroy(supervisor->request.loop);
}

struct evidence supervisor_evidence(const struct supervisor *supervisor) {
    return recorder_evidence(&supervisor->recorder, supervisor->widest_plan);
}

int supervisor_exit_status(const struct run_end *end) {
    switch (end->start.result) {
    case START_SETUP_FAILED: return STATUS_REFUSED;
    case START_NOT_EXECUTABLE: return STATUS_NOT_EXECUTABLE;
    case START_NOT_FOUND: return STATUS_NOT_FOUND;
    case START_RUNNING: break;
    }
    if (end->timed_out) return STATUS_TIMED_OUT;
    if (!end->exit.signal) return end->exit.code;
    /* A shell abandons a loop or a script only if its child really died of the interrupt. */
    if (end->exit.signal == SIGINT && (end->interrupted || end->interrupted_by_key) && getsid(0) != getpid())
        signal_reraise(SIGINT, end->interrupted_by_key);
    return STATUS_SIGNALLED + end->exit.signal;
}
