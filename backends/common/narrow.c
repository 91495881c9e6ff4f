#include "backends/common/narrow.h"

#include "backends/common/trust.h"
#include "base/path.h"

static void narrow_files(const struct spec *spec, struct capabilities *out) {
    const struct file_spec *files = &spec->files;
    if (files->unreadable)
        capabilities_withhold(out, CONTROL_READ_SCOPE,
                              "with all reading denied no program can load; grant what it needs");
    if (files->recording.project && !files->recording.state) {
        const char *problem =
            "it needs a state directory, which a container has none of; set HOME or AASM_STATE_DIR";
        capabilities_withhold(out, CONTROL_UNDO, problem);
        capabilities_withhold(out, CONTROL_TRANSACTION, problem);
    }
    if (files->recording.stage)
        notes_add(&out->limitations, DOMAIN_TRANSACTION,
                  "only what is changed in %s is staged: not the network, other grants, or a file that the "
                  "program is given open",
                  files->recording.project);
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
