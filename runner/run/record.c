#include "runner/run/record.h"

#include "runner/live/leases.h"
#include "runner/log.h"
#include "runner/receipts/event_log.h"
#include "runner/receipts/latest.h"
#include "runner/receipts/seal.h"
#include "runner/state.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define CURE "make room there, or set AASM_STATE_DIR to a directory that you can write"

/* The shim's records, and the counts of what repeats, are collected this often. */
enum { POLL_MILLISECONDS = 200, EXAMINING_MILLISECONDS = 20 };

struct record_of_run {
    struct run *run;
    struct supervisor *supervisor;
    struct explain_context context;
    struct redactor redactor;
    struct event_log log;
    struct receipt_builder builder;
    struct sealed sealed;

    struct store_writer writer;
    bool is_stored;       /* the store has a receipt, and nothing has failed since but an append */
    struct error problem; /* otherwise, why not */
    size_t stored_length; /* of the log */
    size_t start_length;  /* of the log, up to the start */

    struct loop_source timer;
    bool has_news;
    struct trace_cursor cursor;
    struct trace_quota quota;
    uint64_t unstreamed;
};

static bool has_earlier_receipts(const struct host_env *host_env) {
    return host_env->state && (access(store_directory(host_env), F_OK) == 0 || errno == EACCES);
}

/* A state directory that was never writable, and holds no receipt, counts as none. */
static bool may_go_unrecorded(const struct host_env *host_env, const struct error *err) {
    return (err->errnum == EROFS || err->errnum == EACCES) && !has_earlier_receipts(host_env);
}

bool record_note_launch(struct run *run) {
    const struct host_env *host_env = &run->options->host_env;
    const char *run_id = run->options->invocation.identity.session_id;
    bool confined = run->options->isolation != ISOLATION_NONE;
    struct error err;
    if (!run->has_state)
        return !confined || !host_env->state || access(store_directory(host_env), F_OK) < 0 ||
               run_refuse(
                   run, REASON_SETUP,
                   text_format(
                       "%s has earlier receipts, and cannot take this run's, since it is not yours alone; "
                       "set AASM_STATE_DIR to a directory of your own",
                       host_env->state));
    run->is_noted = latest_note_launch(host_env, run_id, &err);
    return run->is_noted || !confined || may_go_unrecorded(host_env, &err) ||
           run_refuse(run, REASON_SETUP, text_format("this run cannot be recorded: %s; " CURE, err.text));
}

void record_note_no_run(const struct run *run, const char *what) {
    const char *run_id = run->options->invocation.identity.session_id;
    if (run->is_noted) latest_note_end(&run->options->host_env, run_id, what);
}

static struct store_update update_from(const struct record_of_run *record, enum update_kind kind,
                                       size_t offset) {
    const struct buffer *log = &record->log.text;
    return (struct store_update){kind,
                                 record->sealed.place,
                                 (uint32_t)offset,
                                 {log->data + offset, log->length - offset},
                                 kind == UPDATE_APPEND ? NULL : record->sealed.receipt,
                                 kind == UPDATE_ATTEST ? record->run->predicate : NULL};
}

static bool send_update(struct record_of_run *record, struct store_update update, struct error *err) {
    const struct host_link *link = record->run->options->host_link;
    return link ? link->send_update(link, &update, err) : store_writer_apply(&record->writer, &update, err);
}

static bool confirm_update(const struct record_of_run *record, struct error *err) {
    const struct host_link *link = record->run->options->host_link;
    return !link || link->confirm_update(link, err);
}

/* What cannot be stored now goes with the next. */
static void flush(struct record_of_run *record) {
    struct error err;
    if (record->is_stored && record->stored_length < record->log.text.length &&
        send_update(record, update_from(record, UPDATE_APPEND, record->stored_length), &err))
        record->stored_length = record->log.text.length;
    event_stream_flush(&record->run->events);
}

static void on_event(void *owner, const struct record *news) {
    ARENA_SCOPE;
    struct record_of_run *record = owner;
    record->has_news = true;
    if (!news) return;
    const log_entries entries = log_entries_of_record(&record->context, news);
    event_log_update(&record->log, &entries, false);
    flush(record);
}

static void on_timer(void *owner) {
    struct record_of_run *record = owner;
    const struct trace trace = supervisor_read_trace(record->supervisor, &record->cursor);
    if (record->has_news || trace.events.count) {
        struct evidence evidence = supervisor_evidence(record->supervisor);
        evidence.trace = trace;
        const log_entries entries =
            log_entries_so_far(&record->context, &evidence, &record->quota, EXAMINING_MILLISECONDS);
        event_log_update(&record->log, &entries, false);
    }
    record->has_news = false;
    flush(record);
    loop_after(supervisor_loop(record->supervisor), &record->timer, POLL_MILLISECONDS, on_timer, record);
}

static void add_one(struct record_of_run *record, struct log_entry entry) {
    event_log_add(&record->log, &(log_entries){&entry, 1, 1});
}

static void begin_log(struct record_of_run *record, struct evidence *evidence) {
    const struct run *run = record->run;
    const struct identity *identity = &run->spec.invocation.identity;
    const log_entries planned = log_entries_of_plan(&run->report), leases = run_leases_entries(run),
                      early = log_entries_so_far(&record->context, evidence, &record->quota, 0);
    event_log_init(&record->log, identity->session_id, &record->redactor);
    event_log_add(&record->log, &planned);
    event_log_add(&record->log, &leases);
    event_log_update(&record->log, &early, false);
    add_one(record, (struct log_entry){"start", "supervisor", DOMAIN_COUNT,
                                       .target = run->options->host_link
                                                     ? text_format("the container %s", identity->agent_id)
                                                     : state_project(&run->options->host_env)});
}

static bool store_first_receipt(struct record_of_run *record, const struct evidence *evidence,
                                struct error *err) {
    struct run *run = record->run;
    struct report report = run->report;
    struct receipt_builder builder = record->builder;
    report.evidence = evidence;
    builder.report = &report;
    if (!run->has_state && !run->options->host_link)
        return error_set(err, EACCES, "the state directory cannot be used");
    record->stored_length = record->start_length = record->log.text.length;
    return receipt_seal(&builder, &(struct run_end){.unobserved = true}, &record->sealed, err) &&
           send_update(record, update_from(record, UPDATE_BEGIN, 0), err) && confirm_update(record, err);
}

static bool needs_store(const struct run *run, const struct error *problem) {
    return run->options->host_link || run->key ||
           (run->has_state && !may_go_unrecorded(&run->options->host_env, problem));
}

bool record_begin(struct run *run, struct supervisor *supervisor, struct error *err) {
    const struct host_env *host_env = &run->options->host_env;
    struct record_of_run *record = run->record = NEW(struct record_of_run);
    struct evidence evidence = supervisor_evidence(supervisor);
    *record = (struct record_of_run){run,
                                     supervisor,
                                     {&run->spec, &run->policy, host_env},
                                     redactor_for(&run->spec, &run->policy, host_env->environment),
                                     .builder = {&run->report, &run->policy, &record->redactor,
                                                 &record->log.text, time(NULL), .guest = evidence.guest},
                                     .writer = {host_env, supervisor_loop(supervisor), run->key,
                                                .companion = run->is_noted ? latest_path(host_env) : NULL}};
    begin_log(record, &evidence);
    build_body_ahead(&record->builder);
    record->is_stored = store_first_receipt(record, &evidence, &record->problem);
    if (!record->is_stored && needs_store(run, &record->problem))
        return error_set(err, 0, "this run cannot be recorded: %s; " CURE, record->problem.text);
    if (!run->has_state && !record->is_stored)
        error_set(&record->problem, 0,
                  "the state directory cannot be used; set AASM_STATE_DIR to one of your own");
    supervisor_observe(supervisor, on_event, record);
    loop_after(supervisor_loop(supervisor), &record->timer, POLL_MILLISECONDS, on_timer, record);
    return true;
}

void record_stream(struct run *run) {
    event_stream_start(&run->events, &run->record->log.text, supervisor_loop(run->record->supervisor));
}

void record_change(struct run *run, struct log_entry entry) {
    event_log_add_bounded(&run->record->log, &entry);
    flush(run->record);
}

/* An unfinished receipt seals the log only up to the start. */
bool record_widening(struct run *run, const struct policy *policy, const struct log_entry *entry,
                     struct error *err) {
    struct record_of_run *record = run->record;
    struct evidence evidence = supervisor_evidence(record->supervisor);
    struct report report = run->report;
    struct sealed sealed;
    record->builder.policy = policy;
    build_body_again(&record->builder);
    if (entry) add_one(record, *entry);
    flush(record);
    if (!record->is_stored) return true;
    struct receipt_builder builder = record->builder;
    report.evidence = &evidence;
    builder.report = &report;
    builder.log = &(struct buffer){record->log.text.data, record->start_length, 0};
    if (receipt_seal(&builder, &(struct run_end){.unobserved = true}, &sealed, err) &&
        send_update(record,
                    (struct store_update){UPDATE_REVISE,
                                          sealed.place,
                                          0,
                                          {record->log.text.data, record->log.text.length},
                                          .receipt = sealed.receipt},
                    err))
        return true;
    return error_set(err, 0, "it cannot be recorded: %s; make room there", text_format("%s", err->text));
}

void record_withdraw(struct run *run, bool may_have_started) {
    struct record_of_run *record = run->record;
    struct error err;
    run->record = NULL;
    if (!record) return;
    loop_cancel(&record->timer);
    if (may_have_started)
        store_writer_close(&record->writer);
    else if (record->is_stored &&
             !send_update(record, (struct store_update){UPDATE_WITHDRAW, .run = record->sealed.place}, &err))
        log_line("warning: the record of this launch stays: %s", err.text);
}

static void end_log(struct record_of_run *record, const struct run_end *end, const log_entries *all) {
    event_log_update(&record->log, all, true);
    add_one(record, log_entry_of_end(end));
    record_stream(record->run);
    if (record->run->events.path) flush(record);
    record->unstreamed = event_stream_end(&record->run->events);
    if (record->unstreamed)
        add_one(record, (struct log_entry){"lost", "stream", DOMAIN_COUNT, .count = record->unstreamed,
                                           .detail = "lines of --events, which this log has"});
}

void record_finish(struct run *run, const struct run_end *end, const log_entries *all) {
    struct record_of_run *record = run->record;
    loop_cancel(&record->timer);
    /* Under RLIMIT_FSIZE a write has to fail. SIGXFSZ would kill us, and lose the program's exit status. */
    signal(SIGXFSZ, SIG_IGN);
    end_log(record, end, all);
    record->is_stored = record->is_stored &&
                        receipt_seal(&record->builder, end, &record->sealed, &record->problem) &&
                        send_update(record, update_from(record, UPDATE_FINISH, 0), &record->problem);
}

static bool attest(struct record_of_run *record) {
    struct error err;
    if (!record->run->predicate) return true;
    error_set(&err, 0, "it has no finished receipt");
    if (record->is_stored && send_update(record, update_from(record, UPDATE_ATTEST, 0), &err) &&
        confirm_update(record, &err))
        return true;
    log_line("error: this run is not signed: %s", err.text);
    return false;
}

bool record_close(struct run *run) {
    struct record_of_run *record = run->record;
    const struct host_env *host_env = &run->options->host_env;
    bool had_receipt = record->writer.is_open || run->options->host_link;
    record->is_stored = record->is_stored && confirm_update(record, &record->problem);
    bool attested = attest(record);
    if (run->is_noted) latest_note_end(host_env, record->log.run_id, NULL);
    store_writer_close(&record->writer);
    if (record->unstreamed)
        log_line("warning: --events %s missed %ju lines: %s", run->events.path, (uintmax_t)record->unstreamed,
                 event_stream_problem(&run->events));
    if (!record->is_stored) {
        log_line("warning: this run has no %sreceipt: %s", had_receipt ? "finished " : "",
                 record->problem.text);
        return attested;
    }
    run->report.receipt = run->options->host_link ? store_name(&record->sealed.place, "")
                                                  : store_path(host_env, &record->writer.run, RECEIPT_SUFFIX);
    run->report.seal = record->sealed.digest;
    return attested;
}
