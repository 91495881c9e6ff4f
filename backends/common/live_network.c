#include "backends/common/live_network.h"

void services_change_network(struct services *services, const struct network_change *change) {
    (void)services;
    change->on_done(change->owner, &(struct error){.text = "a run's network cannot be changed yet"});
}

void services_answer(struct services *services, uint32_t question, const struct host_pattern *allowed) {
    (void)services, (void)question, (void)allowed;
}
