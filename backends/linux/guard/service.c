#include "backends/linux/guard/guard.h"

#include "backends/changes/history/recorder.h"
#include "backends/changes/stage/overlay.h"
#include "backends/common/services.h"
#include "backends/linux/guard/repositories.h"
#include "backends/linux/guard/views.h"
#include "backends/linux/host.h"
#include "backends/linux/no_namespaces/user_database.h"
#include "backends/linux/seccomp/credentials.h"
#include "base/fd.h"
#include "base/os/directory_lock.h"
#include "base/path.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

enum { WORKER_CHANNEL = STDERR_FILENO + 1, WORKER_MOUNTS };
enum { NAME_SERVICE_SECONDS = 10 };

static const char *const action_names[] = {GUARD_ACTIONS(AS_TOKEN)};

/* It fails only once init is gone. */
static bool reply_with(int channel, const struct guard_reply *reply, int fd) {
    return fd_send(channel, reply, sizeof *reply, fd);
}

static struct guard_reply reply_for(const struct error *err) {
    struct guard_reply reply = {.errnum = err->errnum && err->errnum != EFBIG ? err->errnum : EIO};
    snprintf(reply.text, sizeof reply.text, "%s", err->text);
    return reply;
}

static void reply_failure(const struct guard *guard, const struct error *err) {
    const struct guard_reply reply = reply_for(err);
    reply_with(guard->channel, &reply, -1);
}

static bool is_output(const struct guard *guard, const struct rule *rule) {
    return rule && rules_find(&guard->spec->files.outputs, rule->text) == rule;
}

static const char *cause_of_refusal(const struct guard *guard, const struct guard_request *request,
                                    const struct rule *rule) {
    const char *root = text_slice(request->path, strnlen(request->path, request->root_length));
    bool is_store = rule && rules_find(&guard->spec->files.credential_paths, rule->text) == rule;
    if (is_store) return "it is in a credential store, which is hidden so that a job cannot take your keys";
    if (request->guard_kind == GUARD_DENY)
        return *request->text ? text_format("a rule denies it, so %s", request->text) : "a rule denies it";
    if (*request->text) return request->text;
    if (is_output(guard, rule))
        return text_format("aasm writes the file of %s there; give that option another path",
                           rule->origin.source);
    if (rule && rule->refuses) return text_format("a rule keeps %s from being changed", root);
    return text_format("%s is protected, since the host would act on it unasked",
                       text_equal(root, request->path) ? "it" : root);
}

static void record_refusal(const struct guard *guard, const struct guard_request *request) {
    const struct rule *rule =
        request->origin < guard->origins.count ? guard->origins.items[request->origin] : NULL;
    bool is_denied = request->guard_kind == GUARD_DENY,
         is_store = is_denied && rule && rules_find(&guard->spec->files.credential_paths, rule->text) == rule;
    const char *root = text_slice(request->path, strnlen(request->path, request->root_length));
    const struct denial denial = {
        .source = "guard",
        .domain = request->action < ON_WRITE ? DOMAIN_READ : DOMAIN_WRITE,
        .call = action_names[request->action % GUARD_ACTION_COUNT],
        .cause = cause_of_refusal(guard, request, rule),
        .path = request->path,
        .token = is_store    ? "credential_store"
                 : is_denied ? "denied_by_rule"
                             : "protected",
        .rule = rule && !is_store && !rule->liftable && !is_output(guard, rule) ? origin_text(&rule->origin)
                                                                                : NULL,
        .unprotect = rule && rule->liftable ? root : NULL,
    };
    event_emit(&guard->request->sink, (struct run_event){EVENT_DENIED, .denial = denial});
}

static void record_foreign_call(const struct guard *guard, const struct guard_request *request) {
    const char *cause = text_format("%s was killed: 32-bit programs cannot run inside aasm, whose system "
                                    "call filter is for the host's own "
                                    "architecture; use a 64-bit build",
                                    *request->path ? request->path : "a process");
    const struct denial denial = {"seccomp", DOMAIN_SYSCALL, "syscall",
                                  cause,     request->path,  .token = "system_call"};
    event_emit(&guard->request->sink, (struct run_event){EVENT_DENIED, .denial = denial});
}

static void record_not_redirected(const struct guard *guard, const struct guard_request *request) {
    const struct denial denial = {
        .source = "guard",
        .domain = DOMAIN_WRITE,
        .call = action_names[request->action % GUARD_ACTION_COUNT],
        .cause = text_format("on this backend, %s reaches the private /tmp, /var/tmp and /dev/shm only "
                             "through the shim, which a static program does not load; use $TMPDIR instead",
                             request->text),
        .path = request->path,
        .token = "not_granted",
    };
    event_emit(&guard->request->sink, (struct run_event){EVENT_DENIED, .denial = denial});
}

static void record_use(const struct guard *guard, const struct guard_request *request) {
    struct path_use use = {request->mode, request->action, request->path};
    if (guard->private_home && path_within(use.path, guard->private_home))
        use.path = text_format("%s%s", guard->spec->files.home, use.path + strlen(guard->private_home));
    event_emit(&guard->request->sink, (struct run_event){EVENT_USED, .use = use});
}

static void record(const struct guard *guard, const struct guard_request *request) {
    if (request->kind == REQUEST_USED) record_use(guard, request);
    if (request->kind == REQUEST_REFUSED) record_refusal(guard, request);
    if (request->kind == REQUEST_FOREIGN_CALL) record_foreign_call(guard, request);
    if (request->kind == REQUEST_NOT_REDIRECTED) record_not_redirected(guard, request);
}

static void answer_repositories(struct guard *guard, const struct guard_request *request) {
    struct repository_rules found = repositories_read(guard, request);
    struct buffer encoded = {0};
    struct error err;
    code_repository_rules(&(struct codec){.output = &encoded}, &found);
    SCOPED_FD sealed = bytes_seal((struct bytes){encoded.data, encoded.length});
    if (sealed >= 0) {
        reply_with(guard->channel, NEW(struct guard_reply), sealed);
        return;
    }
    error_set(&err, errno, "memfd");
    reply_failure(guard, &err);
}

static void answer_lock(const struct guard *guard) {
    const char *state = guard_state_directory(guard),
               *path = state ? path_join(state, DIRECTORY_LOCK_FILE) : NULL;
    SCOPED_FD file = path ? open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
    reply_with(guard->channel, NEW(struct guard_reply), file);
}

static struct change_recorder *recorder_of(const struct guard *guard) {
    return guard->request->services->changes;
}

static void answer_change_log(const struct guard *guard) {
    struct error err = {EINVAL, .text = "this run records no changes"};
    int log = recorder_of(guard) ? change_recorder_log(recorder_of(guard), &err) : -1;
    if (log < 0)
        reply_failure(guard, &err);
    else
        reply_with(guard->channel, NEW(struct guard_reply), log);
}

static void save(const struct guard *guard, const struct guard_request *request, struct guard_reply *reply) {
    struct error err;
    reply->object = request->object;
    if (!change_recorder_save(recorder_of(guard), request->path, request->mode, request->object, &err))
        *reply = reply_for(&err);
}

struct work {
    const struct guard *guard;
    const struct guard_request *request;
};

/* The mediator serves no call until it has the reply. */
static int write_user_database(const struct guard *guard) {
    signal(SIGALRM, SIG_DFL);
    alarm(NAME_SERVICE_SECONDS);
    bool has_many_users =
        linux_host_of(guard->request->capabilities)->container.capabilities & CAPABILITY_BIT(CAP_SETUID);
    return user_database_write(guard->spec, guard->private_home, has_many_users, guard->plan.rundir) ? 0
                                                                                                     : EIO;
}

/* It exits 0 once it has replied. */
static int work(void *argument) {
    const struct work *given = argument;
    struct guard_reply reply = {0};
    int blob = -1;
    if (given->request->kind == REQUEST_INDEXED_BLOB)
        blob = repositories_indexed_blob(given->guard, given->request->path);
    else if (given->request->kind == REQUEST_USER_DATABASE)
        reply.errnum = write_user_database(given->guard);
    else if (given->request->kind == REQUEST_SAVE)
        save(given->guard, given->request, &reply);
    else if (given->request->kind == REQUEST_COPY_UP)
        reply.errnum = overlay_copy_up_directories(&given->guard->spec->files.recording, given->request->path)
                           ? 0
                           : errno;
    else
        guard_views_answer(given->guard, given->request, WORKER_MOUNTS, &reply);
    return !reply_with(WORKER_CHANNEL, &reply, blob);
}

static void reap_worker(void *owner) {
    struct guard *guard = owner;
    struct error err = {.text = "the process that was to do it was killed"};
    loop_cancel(&guard->worker_exit);
    if (process_wait(&guard->worker, NULL) != 0) reply_failure(guard, &err);
}

/* The last worker has replied, or there would be no new request. So it is about to exit. */
static void start_worker(struct guard *guard, const struct guard_request *request, int mounts) {
    const struct spawn_fd fds[] = {{STDERR_FILENO, STDIN_FILENO},
                                   {STDERR_FILENO, STDOUT_FILENO},
                                   {STDERR_FILENO, STDERR_FILENO},
                                   {guard->channel, WORKER_CHANNEL},
                                   {mounts, WORKER_MOUNTS}};
    const struct spawn child = {
        .function = work, &(struct work){guard, request}, "aasm-hold", fds, COUNT(fds), SPAWN_SERVICE};
    struct error err = {EACCES, .text = "it is not in a writable grant"};
    bool is_view = request->kind >= REQUEST_VIEW_OPEN;
    loop_cancel(&guard->worker_exit);
    process_wait(&guard->worker, NULL);
    bool may_hold = guard->plan.holds && !path_has_dotdot(request->path) &&
                    rules_holding(&guard->spec->files.write, request->path);
    if ((is_view && (!may_hold || !held_begin(&guard->held, &err))) || !spawn(&child, &guard->worker, &err))
        reply_failure(guard, &err);
    else
        loop_when_readable(guard->request->loop, &guard->worker_exit, guard->worker.pidfd, reap_worker,
                           guard);
}

static void answer_save(struct guard *guard, const struct guard_request *asked) {
    struct guard_request request = *asked;
    struct guard_reply reply = {0};
    struct error err = {EINVAL, .text = "this run records no changes"};
    bool is_long = false;
    if (!recorder_of(guard) || !change_recorder_reserve(recorder_of(guard), request.path, request.mode,
                                                        &request.object, &is_long, &err)) {
        reply_failure(guard, &err);
    } else if (is_long) {
        start_worker(guard, &request, -1);
    } else {
        save(guard, &request, &reply);
        reply_with(guard->channel, &reply, -1);
    }
}

static void answer(struct guard *guard, const struct guard_request *request, int mounts) {
    struct guard_reply reply = {0};
    switch ((enum guard_request_kind)request->kind) {
    case REQUEST_FORWARD: mediator_handle(guard->mediator, request->exec, &request->notif); return;
    case REQUEST_REFUSED:
    case REQUEST_USED:
    case REQUEST_FOREIGN_CALL:
    case REQUEST_NOT_REDIRECTED: record(guard, request); return;
    case REQUEST_LOCK: answer_lock(guard); return;
    case REQUEST_CHANGE_LOG: answer_change_log(guard); return;
    case REQUEST_SAVE: answer_save(guard, request); return;
    case REQUEST_REPOSITORY:
    case REQUEST_REPOSITORIES:
    case REQUEST_POINTED_AT: answer_repositories(guard, request); return;
    case REQUEST_LOCATE: repositories_locate(guard, request, &reply); break;
    case REQUEST_NOTE_INDEX: reply.errnum = repositories_note_index(guard, request->path); break;
    case REQUEST_USER_DATABASE:
    case REQUEST_COPY_UP:
    case REQUEST_INDEXED_BLOB:
    case REQUEST_VIEW_OPEN:
    case REQUEST_VIEW_REPLACE:
    case REQUEST_VIEW_DROP: start_worker(guard, request, mounts); return;
    }
    reply_with(guard->channel, &reply, -1);
}

/* False at the channel's end. */
static bool receive(const struct guard *guard, struct guard_request *request, int *fd) {
    *request = (struct guard_request){0};
    bool received = fd_receive(guard->channel, request, sizeof *request, fd) >=
                    (ssize_t)offsetof(struct guard_request, path);
    request->path[sizeof request->path - 1] = request->text[sizeof request->text - 1] = '\0';
    return received;
}

static void on_request(void *owner) {
    struct guard *guard = owner;
    struct guard_request request;
    SCOPED_FD mounts = -1;
    if (receive(guard, &request, &mounts)) {
        answer(guard, &request, mounts);
        return;
    }
    /* The mediator must not go on waiting for a reply. */
    shutdown(guard->channel, SHUT_RDWR);
    loop_cancel(&guard->requests);
}

void guard_serve(struct guard *guard, int channel, const struct mediator *mediator,
                 const struct sandbox_request *request) {
    guard->channel = channel;
    guard->mediator = mediator;
    guard->request = request;
    loop_when_readable(request->loop, &guard->requests, channel, on_request, guard);
}

void guard_leave_loop(struct guard *guard) {
    struct guard_request request;
    loop_cancel(&guard->requests);
    loop_cancel(&guard->worker_exit);
    if (guard->channel < 0 || shutdown(guard->channel, SHUT_RDWR) < 0) return;
    for (int fd = -1; receive(guard, &request, &fd); fd_drop(&fd)) {
        ARENA_SCOPE;
        record(guard, &request);
    }
    process_wait(&guard->worker, NULL);
    guard->channel = -1;
}
