#include "runner/explain/hints.h"

#include "base/path.h"
#include "policy/host/system_directories.h"
#include "policy/lower/environment.h"
#include "runner/explain/policy_keys.h"
#include "runner/log.h"

#include <errno.h>

enum { MAX_HINTS = 5, MAX_TRACE_EVENTS = 3, MAX_NAMED_PATHS = 3 };

/* Where the program is on the host; its mode is 0 if it is nowhere. */
static struct resolved_path find_outside(const struct spec *spec) {
    const char *program = spec->invocation.argv.items[0], *path = strchr(program, '/')
                                                                      ? path_join(spec->workdir.path, program)
                                                                      : causes_find_on_path(spec, program);
    return path ? resolve_path(path) : (struct resolved_path){0};
}

static const char *advice_for(const struct spec *spec, const struct start *start) {
    struct resolved_path outside = find_outside(spec);
    if (!outside.mode && !strchr(spec->invocation.argv.items[0], '/'))
        return "; the host has no such program on PATH either";
    if (!S_ISREG(outside.mode)) return "";
    enum access access = spec_access(&spec->files, outside.path);
    if (access == ACCESS_DENIED) return text_format("; the policy denies %s", outside.path);
    if (access == ACCESS_UNGRANTED && !(spec->files.baseline && path_is_system(outside.path)))
        return text_format("; it is not granted, which --read %s would change", text_for_shell(outside.path));
    return start->result == START_NOT_FOUND
               ? "; its #! interpreter or its loader does not exist, or needs a --read grant"
               : "";
}

void hint_not_executed(const struct spec *spec, const struct start *start) {
    log_line("error: cannot run %s: %s%s", spec->invocation.argv.items[0], strerror(start->error.errnum),
             advice_for(spec, start));
}

void hint_waivers(const struct plan *plan) {
    strings domains = {0};
    EACH (planned, &plan->controls) {
        enum control control = planned->requirement->control;
        if (planned->outcome != OUTCOME_REFUSED) continue;
        if (planned->requirement->is_leased || control == CONTROL_TRANSACTION ||
            planned->reason == REASON_EVIDENCE_MINIMUM)
            return;
        PUSH(&domains, domain_tokens[control_info[control].domain]);
    }
    strings_sort_unique(&domains);
    if (!domains.count) return;
    log_line("to run without that rule, and have the run reported as degraded: %s",
             policy_keys_in_use()
                 ? text_format("%s: [%s]", list_info[LIST_DEGRADED].key, strings_join(&domains, ", "))
                 : text_format("--allow-degraded %s", strings_join(&domains, " --allow-degraded ")));
}

/* One that the program has all the same is brokered, or is aasm's to set. */
void hint_dropped_variables(const struct spec *spec) {
    strings unlisted = {0}, withheld = {0};
    EACH (name, &spec->removed) {
        strings *list = environment_is_withheld(*name) ? &withheld : &unlisted;
        if (!environment_get(&spec->environment, *name)) PUSH(list, *name);
    }
    if (unlisted.count)
        log_line("dropped these variables, which %s does not pass: %s", list_info[LIST_ENV].key,
                 strings_join(&unlisted, ", "));
    if (withheld.count)
        log_line("dropped these variables, which name another proxy or a credential of aasm's: %s",
                 strings_join(&withheld, ", "));
}

/* The refusals of the proxy and the guard are always logged, since the program may not report them. Calls
 * that programs often make as probes matter only if the program failed. */
static bool is_worth_logging(const struct log_entry *entry, const char *type, bool failed) {
    return text_equal(entry->type, type) &&
           (text_equal(entry->source, "proxy") || text_equal(entry->source, "seccomp") ||
            text_equal(entry->source, "guard")) &&
           (failed || !entry->probe) && !entry->routine;
}

/* The latest denials are the likeliest cause of the failure, and probes such as stat the least likely. */
static uintmax_t log_trace_events(const log_entries *all) {
    strings logged = {0};
    uintmax_t left_out = 0;
    for (int probes = 0; probes < 2; probes++)
        for (size_t i = all->count; i--;) {
            const struct log_entry *entry = &all->items[i];
            if (!text_equal(entry->type, "denial") || !text_equal(entry->source, "shim") ||
                entry->probe != probes || entry->routine || strings_contain(&logged, entry->target))
                continue;
            left_out += logged.count == MAX_TRACE_EVENTS;
            if (logged.count == MAX_TRACE_EVENTS) continue;
            PUSH(&logged, entry->target);
            log_line("%s", log_entry_text(entry));
        }
    return left_out;
}

void hint_events(const log_entries *all, const char *run_id, bool failed) {
    static const char *const types[] = {"denial", "failure"};
    uintmax_t count = 0;
    for (size_t i = 0; i < COUNT(types); i++)
        EACH (entry, all)
            if (is_worth_logging(entry, types[i], failed) && count++ < MAX_HINTS)
                log_line("%s", log_entry_text(entry));
    uintmax_t left_out = (count > MAX_HINTS ? count - MAX_HINTS : 0) + (failed ? log_trace_events(all) : 0);
    if (left_out) log_line("and %ju more; to see them: aasm explain %.8s", left_out, run_id);
}

void hint_network(const struct spec *spec, const struct capabilities *capabilities) {
    if (capabilities->egress_mode == EGRESS_VARIABLES)
        log_line(
            "on this host, only clients that honour HTTPS_PROXY have a network; \"aasm doctor\" says why");
    EACH (gap, &spec->gaps)
        if (gap->domain == DOMAIN_EGRESS || gap->domain == DOMAIN_NAMES) log_line("%s", gap->text);
}

static const char *some_of(const strings *paths, const char *workdir) {
    strings shown = {0};
    for (size_t i = 0; i < paths->count && i < MAX_NAMED_PATHS; i++) {
        const char *relative = text_after(paths->items[i], text_format("%s/", workdir));
        PUSH(&shown, relative ? relative : paths->items[i]);
    }
    const char *named = strings_join(&shown, ", ");
    return shown.count < paths->count ? text_format("%s and %zu more", named, paths->count - shown.count)
                                      : named;
}

void hint_held(const struct held_summary *held, const char *workdir) {
    strings parts = {0};
    if (held->problem) log_line("error: not all of the job's versions could be held: %s", held->problem);
    if (held->paths.count)
        PUSH(&parts,
             text_format("held for review: %s; see aasm diff, then aasm apply --protected or aasm discard",
                         some_of(&held->paths, workdir)));
    if (held->differing.count)
        PUSH(
            &parts,
            text_format(
                "HEAD or the index differs from the host's %s, so git on the host could write or revert that",
                some_of(&held->differing, workdir)));
    if (held->unknown && held->paths.count)
        PUSH(&parts, text_format("HEAD or the index may differ from the host's files (%s)", held->unknown));
    if (parts.count) log_line("%s", strings_join(&parts, ". "));
}

void hint_ceilings(const struct resource_evidence *resources, bool failed, bool quiet) {
    EACH (reached, &resources->reached) {
        const char *name = control_info[reached->control].name;
        /* A CPU rate only slows the program, and programs try again after a refused fork. */
        bool matters = reached->control != CONTROL_CPUS && (failed || reached->control != CONTROL_PIDS);
        if (name == resources->ended_by || (matters && !quiet)) log_line("%s", reached->detail);
    }
    if (resources->doubt && !quiet) log_line("%s", resources->doubt);
}
