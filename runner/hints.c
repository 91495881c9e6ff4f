#include "runner/hints.h"

#include "base/path.h"
#include "policy/environment.h"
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

void hint_refusals(const struct evidence *evidence) {
    size_t count = 0;
    EACH (record, &evidence->records)
        if (record->kind == EVIDENCE_DECISION && count++ < MAX_HINTS) say("%s", record->detail);
    if (count > MAX_HINTS) say("and %zu more; --report FILE lists them all", count - MAX_HINTS);
}
