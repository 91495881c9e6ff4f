/* Chooses a backend by asking each in turn to plan the real spec. */
#pragma once

#include "backends/backend.h"

#define SELECTION_RESULTS(X)                                                                                 \
    X(SELECTION_UNAVAILABLE, "rejected_unavailable")                                                         \
    X(SELECTION_UNMET, "rejected_requirements_unmet") X(SELECTION_SELECTED, "selected")
enum selection_result { SELECTION_RESULTS(AS_ENUM) };
extern const char *const selection_result_tokens[];

struct candidate {
    const struct backend *backend;
    struct capabilities capabilities;
    struct plan plan;
    enum selection_result result;
};

struct selection {
    VEC(struct candidate *) considered;
    struct candidate *chosen; /* NULL if none can plan */
};

/* Walks a NULL-ended list, and probes no backend after the first that can plan. The first `thorough` of them
 * get the thorough probe. */
struct selection select_backend(const struct backend *const *order, const struct spec *spec, size_t thorough);
/* The candidate whose plan a report should show: the chosen one, or else the first that was available. */
struct candidate *selection_shown(const struct selection *selection);
