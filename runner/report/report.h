/* The aasm.isolation.report/1 record: what was requested, what was planned, and what the evidence shows. */
#pragma once

#include "backends/changes/stage/outcome.h"
#include "backends/select.h"

enum value_type { VALUE_TEXT, VALUE_NUMBER, VALUE_BOOL };

struct report_entry {
    const char *key, *value;
    enum value_type type;
};
typedef VEC(struct report_entry) report_entries;

struct report {
    const struct spec *spec;
    struct plan plan;
    struct selection selection;
    const struct candidate *candidate; /* whose plan it is, or NULL */
    const char *selection_mode;
    const struct evidence *evidence; /* NULL before launch */
    const char *other_proxy;         /* names one that decides for this run, and does not tell it; or NULL */
    const char *lease_refusal;       /* its name, if the authority gate refused the launch */
    const char *receipt;             /* its path, once it is stored */
    const char *seal;                /* and its digest */
    struct transaction_outcome transaction; /* zeroed until one has ended */
    strings sources, descriptors, ambient;
};

enum launch_posture report_posture(const struct report *report);
/* One line for each reason that the launch is refused or degraded. */
strings report_reasons(const struct report *report);
struct assessment report_domain(const struct report *report, enum domain domain);
/* The keys workspace_tx.*, or none if the run is no transaction. */
report_entries report_transaction(const struct report *report);
/* In the order of the format. A key's dots are its path in the JSON form. */
report_entries report_list(const struct report *report);
