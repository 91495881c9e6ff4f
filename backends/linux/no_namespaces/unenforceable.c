#include "backends/linux/no_namespaces/unenforceable.h"

#include "base/path.h"
#include "policy/rules.h"

#include <time.h>

enum { MAX_NAMED = 3 };

/* Whether the path lies beneath a grant that gets a Landlock rule for writing. */
static bool is_writable(const struct file_spec *files, const char *path) {
    EACH (grant, &files->write)
        if (path_within(path, grant->text) && spec_access(files, grant->text) == ACCESS_WRITE) return true;
    return false;
}

static bool can_be_changed(const struct file_spec *files, const struct rule *rule) {
    EACH (link, &rule->place->links)
        if (is_writable(files, link->path)) return true;
    return is_writable(files, rule->text);
}

static bool is_exposed(const struct file_spec *files, const struct rule *rule) {
    return spec_access(files, rule->text) == ACCESS_DENIED && is_writable(files, rule->text);
}

static void withhold(const struct file_spec *files, const rules *list, enum control control, const char *cure,
                     struct capabilities *out) {
    bool denies_reading = control_info[control].domain == DOMAIN_READ;
    strings paths = {0};
    EACH (rule, list)
        if (rule->place->mode && (denies_reading ? is_exposed(files, rule) : can_be_changed(files, rule)))
            PUSH(&paths, rule->text);
    size_t more = paths.count > MAX_NAMED ? paths.count - MAX_NAMED : 0;
    paths.count -= more;
    if (paths.count)
        capabilities_withhold(
            out, control,
            text_format("inside a writable grant, Landlock alone cannot keep %s%s from being %s; %s",
                        strings_join(&paths, ", "), more ? text_format(" and %zu more", more) : "",
                        denies_reading ? "read or changed" : "changed", cure));
}

void unenforceable_narrow(const struct file_spec *files, struct capabilities *capabilities) {
    static const char cure[] = "move it out of the grant, or grant less";
    withhold(files, &files->credential_paths, CONTROL_READ_SCOPE, cure, capabilities);
    withhold(files, &files->read_deny, CONTROL_READ_DENY, cure, capabilities);
    withhold(files, &files->write_deny, CONTROL_WRITE_DENY, cure, capabilities);
    withhold(files, &files->protected, CONTROL_WRITE_PROTECT, "a change is reported after the run",
             capabilities);
}

static void postcheck_changes(const struct file_spec *files, const rules *list, struct timespec now,
                              postchecks *out) {
    EACH (rule, list)
        if (can_be_changed(files, rule)) PUSH(out, (struct postcheck){DOMAIN_WRITE, rule->place, now});
}

/* An absent path that aasm denies by default matters only if the program could create it. */
static void postcheck_absent(const struct file_spec *files, const rules *list, postchecks *out) {
    EACH (rule, list) {
        bool ours = rule->origin.author == BY_AASM;
        if (!rule->place->mode &&
            (ours ? is_exposed(files, rule) : rules_holding(&files->read, rule->text) != NULL))
            PUSH(out, (struct postcheck){.domain = ours ? DOMAIN_WRITE : DOMAIN_READ, .before = rule->place});
    }
}

postchecks unenforceable_postchecks(const struct file_spec *files) {
    postchecks all = {0};
    struct timespec now = {0};
    /* The clock that files are stamped by. */
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    postcheck_changes(files, &files->write_deny, now, &all);
    postcheck_changes(files, &files->protected, now, &all);
    postcheck_absent(files, &files->read_deny, &all);
    postcheck_absent(files, &files->credential_paths, &all);
    return all;
}
