/* Chooses a backend by asking each in turn to plan the real spec. */
#pragma once

#include "backends/backend.h"

#define VERDICTS(X)                                                                                          \
    X(VERDICT_UNAVAILABLE, "rejected_unavailable")                                                           \
    X(VERDICT_UNMET, "rejected_requirements_unmet") X(VERDICT_SELECTED, "selected")
enum verdict { VERDICTS(AS_ENUM) };
extern const char *const verdict_tokens[];

struct candidate {
    const struct backend *backend;
    struct capabilities capabilities;
    struct plan plan;
    enum verdict verdict;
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
