/* Changes a run's network while its loop runs. */
#pragma once

#include "backends/common/services.h"

/* What it points to is needed only during the call. */
struct network_change {
    /* As planned for the widest network that the run has had, this change included. */
    const struct capabilities *capabilities;
    const struct plan *plan;
    /* The rules from now on. Its request rules, bindings and login are among those of the launch. */
    const struct network_spec *network;
    /* Called once, from the loop or during the call, unless the sandbox is stopped first. `failure` is NULL
     * if the change is in force. If the proxy could not be told, it is ended, which leaves no network. After
     * any other failure the earlier rules hold. */
    network_change_handler *on_done;
    void *owner;
};

/* One at a time. It starts a proxy if the run has none, opens and closes published ports, and cuts each
 * connection that the new rules would refuse, or that was given a secret which they no longer bind. */
void services_change_network(struct services *services, const struct network_change *change);

/* For services.c, when the proxy has acknowledged the change that is under way, or has ended. */
void services_end_change(struct services *services, const struct error *failure);

/* For an EVENT_QUESTION. That one connection goes on as if the allowlist held `allowed`; NULL refuses it. */
void services_answer(struct services *services, uint32_t question, const struct host_pattern *allowed);
