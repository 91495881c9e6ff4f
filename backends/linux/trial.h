/* What a host can do is found by trying it: every step of a real launch, with no program at the end. */
#pragma once

#include "backends/linux/host.h"
#include "backends/linux/sandbox.h"

struct trial {
    const struct backend *backend;
    enum probe probe;
    /* As the backend's `create`, with `plan` in place of one for a spec. `request->spec` is NULL. */
    bool (*create)(const struct trial *trial, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err);
    /* trial_begin sets these. The backend may then add to `plan`. */
    struct capabilities *capabilities;
    struct launch_plan plan;
};

/* Makes the capabilities' struct linux_host. False, with `unavailable` set, if Landlock or the launcher is
 * missing. */
MUST_USE bool trial_begin(struct trial *trial, struct capabilities *out);
/* With no proxy and no cgroup. For the quick probe, this and those below try nothing and assume the best. */
MUST_USE bool trial_launch(const struct trial *trial, struct error *err);
/* After a launch with `plan.mediated` has failed. */
void trial_give_up_mediation(struct trial *trial, const struct error *why);
/* Offers or withholds the controls that need a proxy, and returns whether there can be one. If
 * EGRESS_TRANSPARENT fails, EGRESS_VARIABLES is tried. `spec` may be NULL. */
bool trial_proxy(const struct trial *trial, const struct spec *spec, enum egress_mode mode);
/* Looks for a cgroup, and offers or withholds the ceilings. */
void trial_ceilings(const struct trial *trial, const struct spec *spec);
