/* The monitor's side of one run. */
#include "base/fd.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor/monitor.h"

#include <sys/socket.h>

enum { RUN_ID_LENGTH = 36, MAX_RECORDS = 2 };

bool session_send_setup(struct monitor *monitor, int connection, bool entrypoint) {
    struct guest_setup copy = monitor->setup, *setup = &copy;
    SCOPED_FD channel = entrypoint ? fd_take(&monitor->proxy.channel) : -1;
    setup->has_channel = channel >= 0;
    if (monitor->has_ceilings) container_state_limits(monitor->container, setup->held);
    if (setup->egress_mode != EGRESS_CLOSED && !setup->has_channel)
        notes_add(&setup->limitations, DOMAIN_EGRESS,
                  "the container has one proxy, whose decisions are in the receipt of its entrypoint");
    return guest_setup_send(connection, setup) &&
           (!setup->has_channel || monitor_send_fd(connection, channel)) &&
           (!setup->has_fd_channel || monitor_send_fd(connection, monitor->proxy.fd_channel));
}

/* It comes from inside a container, and is to be part of a file's name. */
static bool store(const struct host_env *host_env, struct unnamed_files unnamed_files,
                  const struct run_record *record) {
    struct error err;
    const struct stored place = {text_format("%jd-%s", (intmax_t)record->written.tv_sec, record->run_id),
                                 record->run_id, .written = record->written};
    return record->written.tv_sec > 0 && strlen(record->run_id) == RUN_ID_LENGTH &&
           !record->run_id[strspn(record->run_id, "0123456789abcdef-")] &&
           store_write(host_env, &place, unnamed_files, record->log, record->receipt, &err);
}

struct receipt_reader receipt_reader_begin(const struct monitor *monitor, int connection) {
    return (struct receipt_reader){connection, .unnamed_files = store_begin(&monitor->settings->host_env)};
}

/* If the container is killed, the record from the program's start is all that there is. */
void receipt_reader_step(const struct monitor *monitor, struct receipt_reader *reader) {
    struct run_record next = {0};
    struct error err;
    bool came = record_receive(reader->connection, &next, &err);
    if (came) reader->latest = next;
    if (came && !next.last && ++reader->count < MAX_RECORDS) return;
    if (reader->latest.receipt && store(&monitor->settings->host_env, reader->unnamed_files, &reader->latest))
        send(reader->connection, "", 1, MSG_NOSIGNAL);
    fd_drop(&reader->connection);
}

void receipt_reader_finish(const struct monitor *monitor, struct receipt_reader *reader) {
    while (reader->connection >= 0) receipt_reader_step(monitor, reader);
}
