/* The keeper's side of one run. */
#include "base/fd.h"
#include "oci/monitor/container_state.h"
#include "oci/monitor/monitor.h"

#include <sys/socket.h>

enum { RUN_ID_LENGTH = 36, MAX_RECORDS = 2 };

bool keeper_brief(struct keeper *keeper, int connection, bool entrypoint) {
    struct briefing copy = keeper->briefing, *briefing = &copy;
    SCOPED_FD channel = entrypoint ? fd_take(&keeper->gateway.channel) : -1;
    briefing->has_channel = channel >= 0;
    if (keeper->has_ceilings) survey_limits(keeper->container, briefing->held);
    if (briefing->way_out != WAY_CLOSED && !briefing->has_channel)
        notes_add(&briefing->limitations, DOMAIN_EGRESS,
                  "the container has one proxy, whose decisions are in the receipt of its entrypoint");
    return briefing_send(connection, briefing) &&
           (!briefing->has_channel || briefing_pass(connection, channel)) &&
           (!briefing->has_hatch || briefing_pass(connection, keeper->gateway.hatch));
}

/* It comes from inside a container, and is to be part of a file's name. */
static bool store(const struct site *site, struct drafts drafts, const struct run_record *record) {
    struct error err;
    const struct stored place = {text_format("%jd-%s", (intmax_t)record->written.tv_sec, record->run_id),
                                 record->run_id, .written = record->written};
    return record->written.tv_sec > 0 && strlen(record->run_id) == RUN_ID_LENGTH &&
           !record->run_id[strspn(record->run_id, "0123456789abcdef-")] &&
           store_write(site, &place, drafts, record->log, record->receipt, &err);
}

struct intake intake_begin(const struct keeper *keeper, int connection) {
    return (struct intake){connection, .drafts = store_begin(&keeper->settings->site)};
}

/* If the container is killed, the record from the program's start is all that there is. */
void intake_step(const struct keeper *keeper, struct intake *intake) {
    struct run_record next = {0};
    struct error err;
    bool came = record_receive(intake->connection, &next, &err);
    if (came) intake->latest = next;
    if (came && !next.last && ++intake->count < MAX_RECORDS) return;
    if (intake->latest.receipt && store(&keeper->settings->site, intake->drafts, &intake->latest))
        send(intake->connection, "", 1, MSG_NOSIGNAL);
    fd_drop(&intake->connection);
}

void intake_finish(const struct keeper *keeper, struct intake *intake) {
    while (intake->connection >= 0) intake_step(keeper, intake);
}
