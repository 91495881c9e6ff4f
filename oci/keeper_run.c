/* The keeper's side of one run. */
#include "base/fd.h"
#include "oci/keeper.h"
#include "oci/survey.h"
#include "runner/receipts/store.h"

#include <sys/socket.h>

enum { RUN_ID_LENGTH = 36 };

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

/* If the container is killed, the record from the program's start is all that there is. */
void keeper_take_records(struct keeper *keeper, int connection) {
    struct run_record kept = {0}, next = {0};
    struct error err;
    const struct drafts drafts = store_begin(&keeper->settings->site);
    for (int i = 0; i < 2 && !kept.last && record_receive(connection, &next, &err); i++) kept = next;
    if (kept.receipt && store(&keeper->settings->site, drafts, &kept)) send(connection, "", 1, MSG_NOSIGNAL);
}
