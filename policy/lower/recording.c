#include "policy/lower/recording.h"

#include "base/path.h"

static const uint64_t default_budget = UINT64_C(4) << 30;

/* Undo is no part of the boundary, so the command line outranks every policy. */
void lower_recording(const struct lowering *lowering, struct state_dirs state_dirs) {
    struct spec *spec = lowering->spec;
    const struct setting *stated = &lowering->effective->settings[SETTING_UNDOABLE],
                         *budget = &lowering->effective->settings[SETTING_UNDO_BYTES];
    enum undo_choice choice = spec->invocation.undo            ? spec->invocation.undo
                              : !stated->stated                ? UNDO_UNSTATED
                              : stated->value == UNDOABLE_TRUE ? UNDO_ON
                                                               : UNDO_OFF;
    const char *project = state_dirs.project ? state_dirs.project : host_env_project(spec->files.host_env);
    bool is_writable = false;
    EACH (grant, &spec->files.write)
        is_writable |= path_within(grant->text, project) || path_within(project, grant->text);
    spec->files.recording.budget = budget->stated ? budget->value : default_budget;
    spec->files.recording.forgets = choice == UNDO_OFF;
    if (!is_writable || choice == UNDO_OFF || (choice == UNDO_UNSTATED && !spec->files.tool)) return;
    spec->files.recording.project = project;
    spec->files.recording.state = state_dirs.state;
    EACH (directory, &spec->files.git->directories)
        if (!path_within(*directory, project)) spec->files.recording.git_directory = *directory;
    if (choice == UNDO_ON) require(lowering, CONTROL_UNDO, false);
}
