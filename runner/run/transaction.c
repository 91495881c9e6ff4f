#include "runner/run/transaction.h"

#include "backends/changes/stage/transaction.h"
#include "runner/log.h"
#include "runner/run/changes.h"

#include <signal.h>
#include <stdio.h>

bool run_transaction_begin(struct run *run) {
    const struct recording_spec *recording = &run->spec.files.recording;
    struct error err;
    if (!recording->stage) return true;
    run->transaction = transaction_begin(&run->spec, run->changes, &err);
    if (!run->transaction)
        return run_refuse(run, REASON_SETUP, text_format("stage the project: %s", err.text));
    if (!text_equal(recording->stage, recording->project) && !run->options->quiet)
        log_line("with no namespaces here, the program works in a copy of the project: %s", recording->stage);
    return true;
}

void run_transaction_end(struct run *run, bool succeeded, bool was_stopped) {
    if (!run->transaction) return;
    /* Under RLIMIT_FSIZE a write has to fail, and not kill us. */
    signal(SIGXFSZ, SIG_IGN);
    run->report.transaction = transaction_end(run->transaction, !succeeded    ? JOB_FAILED
                                                                : was_stopped ? JOB_STOPPED
                                                                              : JOB_SUCCEEDED);
    run->transaction = NULL;
    run->changes = NULL;
}

void run_transaction_abandon(struct run *run) { run_transaction_end(run, false, false); }

static const char *next_commands(const struct run *run) {
    const char *id = text_slice(run->spec.invocation.identity.session_id, 8);
    return text_format("to see them: aasm diff %s; then: aasm apply %s%s, or aasm discard %s", id, id,
                       run->report.transaction.needs_approval ? " --protected" : "", id);
}

/* Even a quiet run is told of changes that wait. */
static void tell_outcome(const struct run *run) {
    const struct transaction_outcome *outcome = &run->report.transaction;
    const struct spec *spec = &run->spec;
    if (outcome->refusal == REFUSAL_NOT_CLOSED)
        log_line("error: the transaction was not applied: %s", outcome->problem.text);
    else if (outcome->refusal)
        log_line("error: the transaction was not applied: %s; its changes are kept; %s",
                 outcome->problem.text, next_commands(run));
    else if (!outcome->committed && *outcome->tally)
        log_line("changes to %s are held for review; %s", outcome->tally, next_commands(run));
    else if (run->options->quiet)
        return;
    else if (outcome->discarded)
        log_line(
            "the transaction was discarded, since the run failed%s; --review keeps a failed run's changes",
            run_changes_left_out(spec));
    else if (*outcome->tally && spec->files.recording.forgets)
        log_line("changed %s", outcome->tally);
    else if (*outcome->tally)
        log_line("changed %s; to see that: aasm diff; to take it back: aasm undo%s", outcome->tally,
                 run_changes_left_out(spec));
}

void run_transaction_tell(const struct run *run) {
    const report_entries block = report_transaction(&run->report);
    if (!block.count) return;
    if (!run->options->quiet && run->spec.files.recording.transaction.commits)
        EACH (entry, &block) fprintf(stderr, "%s=%s\n", entry->key, entry->value);
    tell_outcome(run);
}
