/* The monitor's side of one supervisor's run: it sends the set-up, and stores the last receipt that comes. */
#include "base/fd.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor/monitor.h"
#include "runner/receipts/store.h"

#include <sys/socket.h>

enum { RUN_ID_LENGTH = 36, MAX_RECORDS = 2 };

struct session {
    struct arena arena; /* holds this struct too */
    struct monitor *monitor;
    int connection;
    struct loop_source source;
    int records;
    struct run_record latest;
};

static bool send_setup(struct monitor *monitor, int connection, bool entrypoint) {
    struct guest_setup setup = monitor->setup;
    SCOPED_FD channel = entrypoint ? fd_take(&monitor->proxy.channel) : -1;
    setup.has_channel = channel >= 0;
    if (monitor->has_ceilings) container_state_limits(monitor->container, setup.held);
    if (setup.egress_mode != EGRESS_CLOSED && !setup.has_channel)
        notes_add(&setup.limitations, DOMAIN_EGRESS,
                  "the container has one proxy, whose decisions are in the receipt of its entrypoint");
    if (!guest_setup_send(connection, &setup)) return false;
    if (setup.has_channel && !monitor_send_fd(connection, channel)) return false;
    return !setup.has_fd_channel || monitor_send_fd(connection, monitor->proxy.fd_channel);
}

/* The id comes from inside a container, and is to be part of a file's name. */
static bool is_valid(const struct run_record *record) {
    return record->written.tv_sec > 0 && strlen(record->run_id) == RUN_ID_LENGTH &&
           !record->run_id[strspn(record->run_id, "0123456789abcdef-")];
}

static bool store(const struct host_env *host_env, const struct run_record *record) {
    struct error err;
    if (!record->receipt || !is_valid(record)) return false;
    const struct stored stored = {text_format("%jd-%s", (intmax_t)record->written.tv_sec, record->run_id),
                                  record->run_id, .written = record->written};
    return store_write(host_env, &stored, store_begin(host_env), record->log, record->receipt, &err);
}

static void finish(struct session *session) {
    struct monitor *monitor = session->monitor;
    struct arena arena = session->arena;
    if (store(&monitor->settings->host_env, &session->latest)) send(session->connection, "", 1, MSG_NOSIGNAL);
    loop_cancel(&session->source);
    close(session->connection);
    arena_free(&arena);
    monitor->sessions--;
    monitor_check_done(monitor);
}

static bool receive(struct session *session) {
    ARENA_USE(&session->arena);
    struct run_record record = {0};
    struct error err;
    if (!record_receive(session->connection, &record, &err)) return false;
    session->latest = record;
    return true;
}

/* If the container is killed, the connection ends, and the provisional receipt is all that there is. */
static void on_record(void *owner) {
    struct session *session = owner;
    if (!receive(session) || session->latest.last || ++session->records == MAX_RECORDS) finish(session);
}

static struct session *new_session(void) {
    struct arena arena = {0};
    ARENA_USE(&arena);
    struct session *session = NEW(struct session);
    session->arena = arena;
    return session;
}

void session_start(struct monitor *monitor, int connection, bool entrypoint) {
    if (!send_setup(monitor, connection, entrypoint)) {
        close(connection);
        return;
    }
    struct session *session = new_session();
    session->monitor = monitor;
    session->connection = connection;
    monitor->sessions++;
    loop_when_readable(monitor->loop, &session->source, connection, on_record, session);
}
