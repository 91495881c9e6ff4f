#include "backends/changes/stage/own_store.h"

#include "backends/changes/hold.h"
#include "backends/changes/objects.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/staged_spec.h"

#include <fcntl.h>
#include <stdio.h>

static bool copy_objects(const struct held_store *from, const struct held_store *to, const change_set *set,
                         struct error *err) {
    strings digests = {0};
    change_set_list_objects(set, &digests);
    EACH (digest, &digests) {
        ARENA_SCOPE;
        struct bytes content;
        if (!object_get(from->objects, *digest, &content) || !object_put(to->objects, *digest, content))
            return error_set(err, errno, "copy a held version to %s", to->path);
    }
    return true;
}

bool own_store_create(struct own_store *store, struct error *err) {
    SCOPED_STORE(projects);
    SCOPED_STORE(own);
    if (!held_store_open(store->projects, false, &projects, err)) return false;
    if (projects.fd < 0) return true;
    if (!hold_catch_up(&projects, err)) return false;
    if (!projects.changes.count) return true;
    if (!held_store_open(store->path, true, &own, err) ||
        !copy_objects(&projects, &own, &projects.changes, err))
        return false;
    own.changes = store->seen = projects.changes;
    return held_store_save(&own, err);
}

static const char *in_project(const struct recording_spec *recording, const char *path) {
    return path_within(path, recording->stage)
               ? text_format("%s%s", recording->project, path + strlen(recording->stage))
               : path;
}

static change_set made_by_run(const struct held_store *own, const struct spec *spec) {
    const struct recording_spec *recording = &spec->files.recording;
    change_set made = {0};
    EACH (version, &own->changes) {
        struct change change = *version;
        change.path = in_project(recording, change.path);
        change.top = in_project(recording, change.top);
        if (text_equal(change.run_id, spec->invocation.identity.session_id) &&
            !spec_excludes(recording, change.path))
            PUSH(&made, change);
    }
    change_set_settle(&made);
    return made;
}

/* As at the end of any run, a version replaces the one that the job started from, and no other. */
static void add_versions(const struct own_store *store, const change_set *made, change_set *held) {
    EACH (version, held) {
        struct change *newer = change_set_find(made, version->path);
        const struct change *seen = change_set_find(&store->seen, version->path);
        if (!newer) continue;
        version->superseded = true;
        version->dropped = file_state_equal(&version->after, &newer->after) ||
                           (seen && file_state_equal(&version->after, &seen->after));
        if (newer->order <= version->order) newer->order = version->order + 1;
    }
    EACH (change, made) PUSH(held, *change);
}

bool own_store_hand_over(const struct own_store *store, const struct spec *spec, strings *paths,
                         struct error *err) {
    SCOPED_STORE(own);
    SCOPED_STORE(projects);
    strings unheld = {0};
    if (!held_store_open(store->path, false, &own, err) || !held_store_list(&own, "unheld", &unheld, err))
        return false;
    const change_set made = made_by_run(&own, spec);
    if (!made.count && !unheld.count) return true;
    if (!held_store_open(store->projects, true, &projects, err) || !copy_objects(&own, &projects, &made, err))
        return false;
    EACH (view, &unheld) {
        mkdirat(projects.fd, "unheld", S_IRWXU);
        if (renameat(own.fd, *view, projects.fd, *view) < 0)
            return error_set(err, errno, "write %s", projects.path);
        PUSH(paths, path_join(projects.path, *view));
    }
    EACH (change, &made)
        if (!change_is_implied(&made, change)) PUSH(paths, change->path);
    add_versions(store, &made, &projects.changes);
    return held_store_save(&projects, err);
}
