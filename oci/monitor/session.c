/* The monitor's side of one supervisor's run: it sends the set-up, and writes the run's files in the store.
 */
#include "base/fd.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor/monitor.h"
#include "oci/runtime/early_signal.h"
#include "runner/receipts/latest.h"

#include <sys/socket.h>

enum { RUN_ID_LENGTH = 36 };

struct session {
    struct arena arena; /* holds this struct too */
    struct monitor *monitor;
    int connection;
    bool is_entrypoint;
    struct loop_source source;
    struct store_writer writer;
};

static bool send_setup(struct monitor *monitor, int connection, bool entrypoint) {
    struct guest_setup setup = monitor->setup;
    SCOPED_FD channel = entrypoint ? fd_take(&monitor->proxy.channel) : -1;
    setup.has_channel = channel >= 0;
    setup.host_ipc = ipc_identity_own();
    if (monitor->has_ceilings) container_state_limits(monitor->container, setup.held);
    if (setup.egress_mode != EGRESS_CLOSED && !setup.has_channel)
        notes_add(&setup.limitations, DOMAIN_EGRESS,
                  "the container has one proxy, whose decisions are in the receipt of its entrypoint");
    if (!guest_setup_send(connection, &setup)) return false;
    if (setup.has_channel && !monitor_send_fd(connection, channel)) return false;
    if (setup.has_listening && !monitor_send_fd(connection, monitor->listening)) return false;
    if (setup.has_publisher && !monitor_send_fd(connection, monitor->publisher)) return false;
    return !setup.has_fd_channel || monitor_send_fd(connection, monitor->proxy.fd_channel);
}

/* The id comes from inside a container, and is to be part of a file's name. */
static bool is_valid(const struct store_update *update) {
    const struct stored *run = &update->run;
    return run->recorded > 0 && strnlen(run->run_id, sizeof run->run_id) == RUN_ID_LENGTH &&
           strspn(run->run_id, "0123456789abcdef-") == RUN_ID_LENGTH &&
           update->offset + update->log.length <= MAX_EVENT_LOG_BYTES;
}

static void finish(struct session *session) {
    struct monitor *monitor = session->monitor;
    struct arena arena = session->arena;
    store_writer_close(&session->writer);
    loop_cancel(&session->source);
    close(session->connection);
    arena_free(&arena);
    monitor->sessions--;
    monitor_check_done(monitor);
}

static bool apply(struct session *session, const struct store_update *update, struct error *err) {
    const struct host_env *in_bundle = &session->monitor->in_bundle;
    if (session->is_entrypoint && update->kind == UPDATE_BEGIN &&
        !latest_note_launch(in_bundle, update->run.run_id, err))
        return false;
    if (session->is_entrypoint && update->kind == UPDATE_FINISH)
        latest_note_end(in_bundle, update->run.run_id, NULL);
    return store_writer_apply(&session->writer, update, err);
}

/* If the container is killed, the connection ends, and the files stay as they are. */
static void on_update(void *owner) {
    struct session *session = owner;
    struct store_update update = {0};
    struct error err = {0};
    if (!store_update_receive(session->connection, &update, &err) || !is_valid(&update)) {
        finish(session);
        return;
    }
    if (apply(session, &update, &err)) err = (struct error){0};
    if (update.kind != UPDATE_APPEND && update.kind != UPDATE_WITHDRAW)
        send(session->connection, &err, sizeof err, MSG_NOSIGNAL);
}

static struct session *new_session(void) {
    struct arena arena = {0};
    ARENA_USE(&arena);
    struct session *session = NEW(struct session);
    session->arena = arena;
    return session;
}

void session_start(struct monitor *monitor, int connection, bool entrypoint) {
    int signal = entrypoint ? early_signal_take(monitor->settings, monitor->setup.container) : 0;
    if (signal) pidfd_signal(monitor->container_pidfd, signal);
    if (!send_setup(monitor, connection, entrypoint)) {
        close(connection);
        return;
    }
    struct session *session = new_session();
    session->monitor = monitor;
    session->connection = connection;
    session->is_entrypoint = entrypoint;
    session->writer = (struct store_writer){&monitor->settings->host_env, monitor->loop, .key = monitor->key};
    monitor->sessions++;
    loop_when_readable(monitor->loop, &session->source, connection, on_update, session);
}
