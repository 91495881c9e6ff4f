#include "backends/common/narrow.h"

#include "backends/common/trust.h"
#include "base/path.h"
#include "policy/rules.h"

/* The targets that do not exist yet, though the program could create them. */
static strings creatable(const struct file_spec *files, const rules *targets) {
    strings paths = {0};
    EACH (rule, targets) {
        const struct rule *holder = rules_holding(&files->write_deny, path_parent(rule->text));
        if (!holder) holder = rules_holding(&files->protected, path_parent(rule->text));
        if (!rule->place->mode && rules_holding(&files->write, rule->text) &&
            !(holder && holder->place->mode) && spec_access(files, rule->text) != ACCESS_DENIED)
            PUSH(&paths, rule->text);
    }
    return paths;
}

static void narrow_files(const struct spec *spec, struct capabilities *out) {
    const struct file_spec *files = &spec->files;
    strings denied = creatable(files, &files->write_deny), protected = creatable(files, &files->protected);
    if (files->unreadable)
        capabilities_withhold(out, CONTROL_READ_SCOPE,
                              "with all reading denied no program can load; grant what it needs");
    if (denied.count)
        capabilities_withhold(
            out, CONTROL_WRITE_DENY,
            text_format("%s does not exist, so it cannot be held; create it first, or use write.protect",
                        strings_join(&denied, ", ")));
    if (protected.count)
        capabilities_limit(
            out, DOMAIN_WRITE,
            text_format("absent, so only checked after the run: %s", strings_join(&protected, ", ")));
    EACH (rule, &files->read_deny)
        if (!rule->place->mode && rule->origin.author != BY_AASM && rules_holding(&files->read, rule->text))
            capabilities_limit(out, DOMAIN_READ,
                               text_format("absent, so only checked after the run: %s", rule->text));
    EACH (rule, &files->write)
        if (path_within(rule->text, "/sys") || path_within("/sys", rule->text))
            notes_add(&out->limitations, DOMAIN_WRITE,
                      "the kernel's own file systems stay read-only under the grant of %s", rule->text);
}

void narrow_common(const struct spec *spec, struct capabilities *capabilities) {
    narrow_files(spec, capabilities);
    trust_narrow(spec, capabilities);
    if (spec->invocation.account.uid == 0)
        capabilities_limit(capabilities, DOMAIN_CREDENTIAL,
                           "the program stays uid 0: it has no capabilities, but owns root's files in its "
                           "grants; --user drops that");
}
