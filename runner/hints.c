#include "runner/hints.h"

#include "base/path.h"
#include "policy/environment.h"
#include "policy/load.h"
#include "policy/toolchains.h"
#include "runner/say.h"

#include <errno.h>

enum { MAX_HINTS = 5 };

/* Where the program is on the host; its mode is 0 if it is nowhere. */
static struct place find_outside(const struct spec *spec) {
    const char *program = spec->invocation.argv.items[0],
               *search = environment_get(&spec->environment, "PATH");
    if (strchr(program, '/')) return place_resolve(path_join(spec->workdir.path, program));
    strings directories = text_split(search ? search : "", ':');
    EACH (directory, &directories) {
        struct place place = place_resolve(path_join(path_join(spec->workdir.path, *directory), program));
        if (S_ISREG(place.mode)) return place;
    }
    return (struct place){0};
}

static const char *advice_for(const struct spec *spec, const struct start *start) {
    struct place outside = find_outside(spec);
    if (!S_ISREG(outside.mode)) return "";
    enum access access = spec_access(&spec->files, outside.path);
    if (access == ACCESS_DENIED) return text_format("; the policy denies %s", outside.path);
    if (access == ACCESS_UNGRANTED && !(spec->files.baseline && path_is_system(outside.path)))
        return text_format("; it is not granted, which --read %s would change", outside.path);
    return start->result == START_NOT_FOUND
               ? "; its #! interpreter or its loader does not exist, or needs a --read grant"
               : "";
}

void hint_not_executed(const struct spec *spec, const struct start *start) {
    say("error: cannot run %s: %s%s", spec->invocation.argv.items[0], strerror(start->error.errnum),
        advice_for(spec, start));
}

void hint_waivers(const struct plan *plan) {
    strings flags = {0};
    EACH (planned, &plan->controls) {
        enum control control = planned->requirement->control;
        if (planned->outcome != OUTCOME_REFUSED) continue;
        if (control == CONTROL_LEASES || planned->reason == REASON_EVIDENCE_MINIMUM) return;
        PUSH(&flags, text_format("--allow-degraded %s", domain_tokens[control_info[control].domain]));
    }
    strings_sort_unique(&flags);
    if (flags.count)
        say("change the rule, or run without it, reported as degraded: %s", strings_join(&flags, " "));
}

static const char *with_cure(const struct policy *policy, const struct record *record) {
    const char *grant = record->event ? egress_event_grant(record->event) : NULL;
    if (!grant) return record->detail;
    const struct origin *origin = policy_forbids_host(policy, grant);
    if (origin)
        return text_format("%s, and %s does not let a flag add it", record->detail, origin_text(origin));
    const char *profile = load_profile_for_host(grant), *quote = *grant == '[' ? "'" : "";
    return text_format("%s; to allow it: --allow-host %s%s%s%s%s", record->detail, quote, grant, quote,
                       profile ? ", or --profile " : "", profile ? profile : "");
}

/* Programs probe for system calls and for servers, and get by without them, so those matter only to one that
 * failed. */
static bool is_worth_saying(const struct record *record, enum evidence_kind kind, bool failed) {
    if (record->kind != kind) return false;
    if (kind == EVIDENCE_DECISION) return failed || record->event;
    return record->event &&
           (record->event->ruling == RULING_CUT_OFF || (failed && record->event->ruling == RULING_FAILED));
}

void hint_evidence(const struct policy *policy, const struct evidence *evidence, bool failed) {
    static const enum evidence_kind kinds[] = {EVIDENCE_DECISION, EVIDENCE_EXERCISED};
    uintmax_t count = 0;
    for (size_t i = 0; i < COUNT(kinds); i++)
        EACH (record, &evidence->records)
            if (is_worth_saying(record, kinds[i], failed) && count++ < MAX_HINTS)
                say("%s", with_cure(policy, record));
    uintmax_t unlisted = evidence->egress.totals.unlisted_refusals;
    if (count > MAX_HINTS)
        say("and %ju more; --report FILE lists %s", count - MAX_HINTS + unlisted,
            unlisted ? "the first of them" : "them all");
}

void hint_network(const struct spec *spec, const struct capabilities *capabilities) {
    if (capabilities->way_out == WAY_VARIABLES)
        say("on this host, only clients that honour HTTPS_PROXY have a network; \"aasm doctor\" says why");
    EACH (gap, &spec->gaps)
        if (gap->domain == DOMAIN_EGRESS || gap->domain == DOMAIN_NAMES) say("%s", gap->text);
}

void hint_ceilings(const struct resource_evidence *resources, bool failed, bool quiet) {
    EACH (reached, &resources->reached) {
        const char *name = control_info[reached->control].name;
        /* Waiting is all that a CPU rate does, and programs try again after a refused fork. */
        bool matters = reached->control != CONTROL_CPUS && (failed || reached->control != CONTROL_PIDS);
        if (name == resources->ended_by || (matters && !quiet)) say("%s", reached->detail);
    }
    if (resources->doubt && !quiet) say("%s", resources->doubt);
}
