#include "policy/lower/transaction.h"

#include "base/fd.h"
#include "base/path.h"

#include <ctype.h>

/* NULL, or what is wrong with the way in which it is written. */
static const char *spelling_problem(const char *text) {
    if (*text == '/' || path_has_dotdot(text))
        return "give a path beneath the working directory, and relative to it";
    if (!text_equal(path_join("/", text) + 1, text))
        return "write it with no . component, and no doubled or trailing /";
    if (strpbrk(text, "*?[\\"))
        return "it takes no pattern and no backslash; name each path, or their directory";
    bool is_padded = isspace((unsigned char)*text) || isspace((unsigned char)text[strlen(text) - 1]);
    return is_padded ? "remove the white space at its start or end" : NULL;
}

/* Changes are listed by their real paths, which such a selector would never match. */
static const char *place_problem(const char *workdir, const char *path) {
    const char *real = resolve_path_parent(path).path;
    struct stat status;
    if (!text_equal(real, path)) return text_format("it leads through a symlink; name %s instead", real);
    for (; !text_equal(path, workdir); path = path_parent(path)) {
        strings names = {0};
        if (lstat(path, &status) == 0 && directory_names(path_parent(path), SIZE_MAX, &names) &&
            !strings_contain(&names, path_name(path)))
            return text_format("%s exists only in another case; write it as ls shows it", path);
    }
    return NULL;
}

static strings real_paths(const struct spec *spec, const char *flag, const strings *given,
                          struct diagnostics *found) {
    strings paths = {0};
    EACH (text, given) {
        const char *path = path_join(spec->workdir.path, *text), *problem = spelling_problem(*text);
        if (!problem) problem = place_problem(spec->workdir.path, path);
        if (problem) diagnose_error(found, NULL, "%s %s: %s", flag, *text, problem);
        PUSH(&paths, path);
    }
    return paths;
}

static void check_project(const struct file_spec *files, struct diagnostics *found) {
    const char *project = files->recording.project, *state = files->recording.state;
    if (host_env_holds_a_home(files->host_env, project))
        diagnose_error(found, NULL,
                       "a transaction cannot stage %s, which is / or holds a whole home; run in a project's "
                       "directory, or pass --workdir",
                       project);
    else if (state && (path_within(state, project) || path_within(project, state)))
        diagnose_error(found, NULL,
                       "a transaction cannot stage %s, which overlaps the state directory %s; set "
                       "AASM_STATE_DIR to a directory outside it",
                       project, state);
}

void lower_transaction(const struct lowering *lowering, struct state_dirs state_dirs,
                       struct diagnostics *found) {
    struct spec *spec = lowering->spec;
    struct recording_spec *recording = &spec->files.recording;
    const struct setting *stated = &lowering->effective->settings[SETTING_TRANSACTION];
    const struct transaction_spec *asked = &spec->invocation.transaction;
    if (!stated->stated && !asked->commits && !asked->reviews) {
        if (asked->excluded.count || asked->protected.count || asked->approved)
            diagnose_error(found, NULL,
                           "--workspace-tx-exclude, -protect and -approve need a transaction; add "
                           "--workspace-tx or --review");
        return;
    }
    bool reviews = asked->reviews || (stated->stated && stated->value == TRANSACTION_REVIEW);
    recording->git_directory = NULL;
    recording->project = recording->stage =
        state_dirs.project ? state_dirs.project : host_env_project(spec->files.host_env);
    recording->state = state_dirs.state;
    recording->transaction = (struct transaction_spec){
        !reviews, reviews, real_paths(spec, "--workspace-tx-exclude", &asked->excluded, found),
        real_paths(spec, "--workspace-tx-protect", &asked->protected, found), asked->approved};
    check_project(&spec->files, found);
    /* Without it the program would change the project itself, so allow_degraded does not apply. */
    struct requirement *requirement = require(lowering, CONTROL_TRANSACTION, true);
    requirement->posture = POSTURE_REQUIRED;
    requirement->scope = SCOPE_SELECTORS;
    PUSH(&requirement->selectors,
         text_format("%s:%s", transaction_tokens[reviews ? TRANSACTION_REVIEW : TRANSACTION_COMMIT],
                     recording->project));
}
