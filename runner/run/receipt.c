#include "runner/run/receipt.h"

#include "runner/log.h"

static void begin(struct run *run, time_t started) {
    run->receipt = (struct receipt_builder){.host_env = &run->options->host_env,
                                            .report = &run->report,
                                            .policy = &run->policy,
                                            .started = started,
                                            .host_link = run->options->host_link};
    receipt_begin(&run->receipt);
}

static struct sealed seal_provisional(const struct run *run, struct evidence evidence) {
    const struct explain_context context = {&run->spec, &run->policy, &run->options->host_env};
    const struct run_end end = {.unobserved = true};
    struct report report = run->report;
    struct receipt_builder builder = run->receipt;
    evidence.trace = (struct trace){.unavailable = "the run was killed before its records could be read"};
    report.evidence = &evidence;
    builder.report = &report;
    builder.log = (struct buffer){0};
    buffer_add(&builder.log, run->receipt.log.data, run->receipt.log.length);
    log_entries all = log_entries_collect(&context, &report, &end, &evidence);
    return receipt_seal(&builder, &end, &all);
}

/* SIGKILL of a container also kills us. So a provisional receipt is sealed while the program is held, and
 * sent as soon as it has started. */
static bool start_in_container(struct run *run, struct supervisor *supervisor) {
    struct error err;
    begin(run, time(NULL));
    const struct sealed provisional = seal_provisional(run, supervisor_evidence(supervisor));
    if (!supervisor_start(supervisor)) return false;
    if (!receipt_store(&run->receipt, &provisional, &err))
        log_line("warning: this run has no receipt yet: %s", err.text);
    return true;
}

bool run_start_with_receipt(struct run *run, struct supervisor *supervisor) {
    if (run->options->host_link) return start_in_container(run, supervisor);
    time_t now = time(NULL);
    bool started = supervisor_start(supervisor);
    if (run->has_state) begin(run, now);
    return started;
}

bool run_store_receipt(struct run *run, const struct run_end *end, const log_entries *all,
                       struct error *err) {
    if (!run->has_state && !run->options->host_link)
        return error_set(err, 0, "the state directory cannot be used; set AASM_STATE_DIR to one of your own");
    const struct sealed sealed = receipt_seal(&run->receipt, end, all);
    run->report.receipt = receipt_store(&run->receipt, &sealed, err);
    run->report.seal = sealed.digest;
    return run->report.receipt;
}

bool run_confirm_receipt(struct run *run, struct error *err) {
    const struct host_link *link = run->options->host_link;
    if (link && !link->confirm_receipt(link, err)) run->report.receipt = NULL;
    return run->report.receipt;
}
