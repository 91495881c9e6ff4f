/* One run through aasm-launch. These are the slots that every backend which uses it fills alike. */
#pragma once

#include "backends/common/postcheck.h"
#include "backends/linux/launch_client.h"

struct execution {
    const struct plan *negotiated;
    struct launch_plan plan;
    struct launch_options options;
    struct launched tree;
    postchecks checks;
    const char *untraced; /* why there is no shim, or NULL */
    bool live, installed, running;
};

void execution_begin(struct execution *execution, bool live, bool no_namespaces);
/* The part of the launcher's plan that comes straight from the spec. */
void execution_plan(struct execution *execution, const struct spec *spec,
                    const struct capabilities *capabilities, const struct plan *plan);
/* Sets up what the per-run proxy needs, if the plan has one. */
MUST_USE bool execution_plan_proxy(struct execution *execution, const struct spec *spec, bool proxied,
                                   struct error *err);
/* Once the surroundings are known. */
MUST_USE bool execution_plan_ceilings(struct execution *execution, const struct spec *spec,
                                      const struct capabilities *capabilities, struct error *err);

struct start execution_spawn(struct execution *execution, const struct console *console,
                             struct chore meanwhile);
struct tree_event execution_wait(struct execution *execution, struct pollfd *others, size_t count);
void execution_order(struct execution *execution, enum tree_order order, int signal);
void execution_terminate(struct execution *execution);
void execution_evidence(struct execution *execution, struct evidence *out);
