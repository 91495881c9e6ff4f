#include "runner/learn/record.h"

#include "base/format/json_read.h"
#include "base/format/json_write.h"
#include "base/os/atomic_file.h"
#include "base/os/clock.h"
#include "runner/explain/relevance.h"
#include "runner/learn/draft.h"
#include "runner/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { EXAMINING_MILLISECONDS = 1000 };

bool learned_check(struct run *run, const char *problem) {
    if (!run->spec.invocation.learn) return true;
    if (!problem && run->options->host_link) problem = "a container has no store for its record";
    if (!problem && !run->options->dry_run && !run->is_noted)
        problem = "there is nowhere to keep its record; set AASM_STATE_DIR to a directory of your own";
    return !problem || run_refuse(run, REASON_SETUP, text_format("--learn: %s", problem));
}

/* What programs try and do without would bury the rest. */
static bool matters(const struct draft *draft, const log_entries *all, const struct log_entry *entry) {
    return text_equal(entry->type, "denial") && !denial_is_routine(draft->spec, all, entry);
}

/* The file mediator has seen those calls too. */
static bool is_shims_word_on_a_file(const struct log_entry *entry) {
    return text_equal(entry->source, "shim") &&
           (entry->domain == DOMAIN_READ || entry->domain == DOMAIN_WRITE);
}

static bool was_taken_away(const struct log_entry *entry) {
    return text_equal(entry->source, "proxy") && entry->cause &&
           (text_equal(entry->cause, verdict_tokens[VERDICT_REVOKED]) ||
            text_equal(entry->cause, verdict_tokens[VERDICT_EXPIRED]));
}

static void add_refusal(struct draft *draft, struct json_object *seen, const struct log_entry *entry) {
    const char *target = entry->target ? entry->target : "";
    const char *store = *target == '/' ? grantable_store(&draft->collector->grantable, target) : NULL;
    if (store) target = store;
    const char *identity = text_format("%d %s %s", entry->domain, target,
                                       *target == '/' || !entry->identity ? "" : entry->identity);
    if (json_object_object_get_ex(seen, identity, NULL)) return;
    json_set(seen, identity, NULL);
    struct json_object *remark =
        *target == '/' ? draft_remark(draft, "refused", "%s %s: %s", entry->action, draft_path(draft, target),
                                      entry->detail)
        : text_equal(entry->source, "shim")
            ? draft_remark(draft, "refused", "%s: %s", log_entry_subject(entry), entry->detail)
            : draft_remark(draft, "refused", "%s", entry->detail);
    /* With these, a refusal can be dropped if the same was allowed later, or in another run. */
    const char *key = was_taken_away(entry) ? list_info[LIST_HOSTS].key : entry->key;
    if (!key || redactor_matches(&draft->redactor, target)) return;
    json_set(remark, "key", json_new_text(key));
    json_set(remark, "target", json_new_text(target));
}

/* These are known for static programs too. The job chose them, and symlinks can make each take long to
 * follow. Returns how many were not examined. */
static uint64_t add_failures(struct draft *draft, struct json_object *seen, const log_entries *all,
                             bool writes) {
    const struct explain_context context = {draft->spec, &draft->run->policy, &draft->run->options->host_env};
    const struct path_set *failed =
        writes ? &draft->collector->failed_writes : &draft->collector->failed_reads;
    const int64_t deadline = clock_milliseconds() + EXAMINING_MILLISECONDS;
    size_t examined = 0;
    for (; examined < failed->paths.count && clock_milliseconds() < deadline; examined++) {
        const struct trace_event failure = {writes ? ACTION_WRITE : ACTION_READ, EACCES,
                                            failed->paths.items[examined], 1, 0};
        struct log_entry entry;
        if (causes_explain(&context, &failure, &entry) && matters(draft, all, &entry))
            add_refusal(draft, seen, &entry);
    }
    return failed->lost + failed->paths.count - examined;
}

static void add_refusals(struct draft *draft, const log_entries *all) {
    const struct evidence *evidence = draft->run->report.evidence;
    struct json_object *seen = json_keep(json_object_new_object());
    EACH (entry, all)
        if (!is_shims_word_on_a_file(entry) && matters(draft, all, entry)) add_refusal(draft, seen, entry);
    uint64_t unlisted = evidence->unlisted_denials + evidence->egress.totals.unlisted_refusals;
    unlisted += add_failures(draft, seen, all, true);
    unlisted += add_failures(draft, seen, all, false);
    if (unlisted)
        draft_remark(draft, "lost", "%ju failed or refused calls, which found no room", (uintmax_t)unlisted);
}

static void add_losses(struct draft *draft) {
    const struct collector *collector = draft->collector;
    uint64_t unlisted = collector->looked.lost + collector->listed.lost + collector->ungrantable.lost;
    if (collector_lost(collector))
        draft_remark(draft, "lost", "%ju uses of paths, which found no room and could not be folded",
                     (uintmax_t)collector_lost(collector));
    if (unlisted)
        draft_remark(draft, "lost", "%ju uses of paths that would be left out anyway", (uintmax_t)unlisted);
    if (collector->unknown_calls)
        draft_remark(draft, "lost",
                     "%ju calls whose paths could not be read, as those of a process that is not dumpable",
                     (uintmax_t)collector->unknown_calls);
    if (draft->withheld)
        draft_remark(draft, "lost", "%ju paths or hosts that look like secrets", (uintmax_t)draft->withheld);
}

static struct json_object *record_of(const struct run *run, struct collector *collector,
                                     const struct run_end *end, const log_entries *all) {
    static const char *const lists[] = {"entries", "read",     "written", "symlinks",
                                        "hosts",   "left_out", "refused", "lost"};
    const struct grantable *grantable = &collector->grantable;
    struct draft draft = {run,
                          run->report.spec,
                          collector,
                          redactor_for(&run->spec, &run->policy, run->options->host_env.environment),
                          grantable->projects.count ? grantable->projects.items[0] : NULL,
                          .root = json_object_new_object()};
    json_set(draft.root, "schema", json_new_text(LEARNED_SCHEMA));
    json_set(draft.root, "run_id", json_new_text(run->spec.invocation.identity.session_id));
    json_set(draft.root, "failure",
             json_new_text(run_end_is_failure(end) ? log_entry_of_end(end).detail : NULL));
    json_set(draft.root, "project", json_new_text(draft.project));
    json_set(draft.root, "home", json_new_text(grantable->home));
    json_set(draft.root, "stores", json_new_texts(&grantable->stores));
    for (size_t i = 0; i < COUNT(lists); i++) json_set(draft.root, lists[i], json_object_new_array());
    draft_files(&draft);
    draft_network(&draft);
    draft_kept_rules(&draft);
    add_refusals(&draft, all);
    add_losses(&draft);
    return draft.root;
}

void learned_save(const struct run *run, struct collector *collector, const struct run_end *end,
                  const log_entries *all) {
    const char *receipt = run->report.receipt;
    if (!receipt) {
        log_line("warning: --learn has left no record, since the run has no finished receipt");
        return;
    }
    const char *text = json_finish(record_of(run, collector, end, all)),
               *path = text_format("%.*s" LEARNED_SUFFIX, (int)(strlen(receipt) - strlen(RECEIPT_SUFFIX)),
                                   receipt);
    struct atomic_file file = atomic_file_open(AT_FDCWD, path, S_IRUSR | S_IWUSR);
    if (!atomic_file_finish(&file, atomic_file_write(&file, text) && fsync(file.fd) == 0))
        log_line("warning: --learn has left no record: write %s: %s", path, strerror(errno));
}

bool learned_remove(const struct host_env *host_env, const struct stored *run, struct error *err) {
    const char *path = store_path(host_env, run, LEARNED_SUFFIX);
    return unlink(path) == 0 || errno == ENOENT || error_set(err, errno, "remove %s", path);
}
