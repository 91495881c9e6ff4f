#include "policy/spec.h"

#include "base/path.h"
#include "policy/rules.h"

#define AS_INFO(id, ...) [id] = {__VA_ARGS__},
const struct control_info control_info[CONTROL_COUNT] = {CONTROLS(AS_INFO)};
const char *const intent_tokens[] = {INTENTS(AS_TOKEN)};
const char *const posture_tokens[] = {POSTURES(AS_TOKEN)};
const char *const descendants_tokens[] = {DESCENDANTS(AS_TOKEN)};
const char *const request_tokens[] = {REQUESTS(AS_TOKEN)};

void notes_add(notes *list, enum domain domain, const char *format, ...) {
    va_list args;
    va_start(args, format);
    PUSH(list, (struct note){domain, text_vformat(format, args)});
    va_end(args);
}

/* Inside a credential path, only an explicit grant of that path or of a part of it counts. */
static bool is_granted(const rules *grants, const char *path, const struct rule *credential_path) {
    const struct rule *grant = rules_holding(grants, path);
    if (!credential_path) return grant;
    while (grant && grant->implicit && grant->text[1])
        grant = rules_holding(grants, path_parent(grant->text));
    return grant && !grant->implicit && path_within(grant->text, credential_path->text);
}

bool spec_grants_part_of(const struct file_spec *files, const char *directory) {
    EACH (rule, &files->read)
        if (path_within(rule->text, directory)) return true;
    return false;
}

static const struct rule *restriction_of(const rules *paths, const rules *with_patterns, const char *path) {
    const struct rule *rule = rules_holding(paths, path);
    return rule ? rule : rules_matching(with_patterns, path);
}

const struct rule *spec_denies(const struct file_spec *files, const char *path) {
    return restriction_of(&files->read_deny, &files->read_deny_patterns, path);
}

const struct rule *spec_forbids_writing(const struct file_spec *files, const char *path) {
    const struct rule *rule = restriction_of(&files->write_deny, &files->write_deny_patterns, path);
    return rule ? rule : restriction_of(&files->protected, &files->protected_patterns, path);
}

enum access spec_access(const struct file_spec *files, const char *path) {
    if (spec_denies(files, path)) return ACCESS_DENIED;
    const struct rule *credential_path = rules_holding(&files->credential_paths, path);
    if (is_granted(&files->write, path, credential_path))
        return spec_forbids_writing(files, path) ? ACCESS_READ : ACCESS_WRITE;
    if (is_granted(&files->read, path, credential_path)) return ACCESS_READ;
    return credential_path ? ACCESS_DENIED : ACCESS_UNGRANTED;
}

static void add_lifted(const rules *list, strings *paths) {
    EACH (rule, list)
        if (rule->lifted)
            EACH (pattern, rule->lifted)
                PUSH(paths, *pattern->glob ? path_join(pattern->base, pattern->glob) : pattern->base);
}

strings spec_unprotected(const struct file_spec *files) {
    strings paths = {0};
    add_lifted(&files->protected, &paths);
    add_lifted(&files->protected_patterns, &paths);
    add_lifted(&files->git_control, &paths);
    strings_sort_unique(&paths);
    return paths;
}

strings spec_opened_stores(const struct file_spec *files) {
    strings paths = {0};
    EACH (grant, &files->read)
        if (!grant->implicit && rules_holding(&files->credential_paths, grant->text) &&
            spec_access(files, grant->text) != ACCESS_DENIED)
            PUSH(&paths, grant->text);
    return paths;
}

const struct requirement *spec_requirement(const struct spec *spec, enum control control) {
    EACH (requirement, &spec->requirements)
        if (requirement->control == control) return requirement;
    return NULL;
}
