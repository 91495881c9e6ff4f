#include "backends/select.h"

const char *const selection_result_tokens[] = {SELECTION_RESULTS(AS_TOKEN)};

static struct candidate *evaluate(const struct backend *backend, const struct spec *spec, enum probe probe) {
    struct candidate *candidate = NEW(struct candidate);
    struct capabilities *capabilities = &candidate->capabilities;
    candidate->backend = backend;
    capabilities->boundary = backend->boundary;
    capabilities->provenance = backend->provenance;
    backend->probe(backend, probe, spec, capabilities);
    if (!capabilities->unavailable) backend->narrow(backend, spec, capabilities);
    candidate->plan = negotiate(spec, capabilities);
    plan_apply_floor(&candidate->plan, spec, capabilities);
    if (!capabilities->unavailable)
        candidate->result = candidate->plan.posture == LAUNCH_REFUSED ? SELECTION_UNMET : SELECTION_SELECTED;
    return candidate;
}

struct selection select_backend(const struct backend *const *order, const struct spec *spec,
                                size_t thorough) {
    struct selection selection = {0};
    for (; *order && !selection.chosen; order++) {
        struct candidate *candidate =
            evaluate(*order, spec, selection.considered.count < thorough ? PROBE_THOROUGH : PROBE_QUICK);
        PUSH(&selection.considered, candidate);
        if (candidate->result == SELECTION_SELECTED) selection.chosen = candidate;
    }
    return selection;
}

struct candidate *selection_shown(const struct selection *selection) {
    if (selection->chosen) return selection->chosen;
    EACH (candidate, &selection->considered)
        if ((*candidate)->result == SELECTION_UNMET) return *candidate;
    return selection->considered.count ? selection->considered.items[0] : NULL;
}
