#include "runner/learn/proposal_paths.h"

#include "base/format/json_read.h"
#include "base/path.h"

/* So many paths in a directory are taken for a use of the directory. */
enum { READ_CROWD = 4, WRITE_CROWD = 8 };

static const char *text_of(struct json_object *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

/* NULL unless it is a clean, absolute path. */
static const char *in_policy(struct json_object *record, const char *path) {
    if (!path || *path != '/' || path_has_dotdot(path) || !text_equal(path_clean(path), path)) return NULL;
    return path_for_policy(path, json_text_at(record, "project"), NULL);
}

static struct grantable grantable_of_all(struct json_object *records) {
    struct grantable grantable = {0};
    EACH_JSON (record, records) {
        const char *home = json_text_at(record, "home"), *project = json_text_at(record, "project");
        if (!grantable.home) grantable.home = home;
        if (project) PUSH(&grantable.projects, project);
        EACH_JSON (store, json_at(record, "stores"))
            if (*text_of(store)) PUSH(&grantable.stores, text_of(store));
    }
    strings_sort_unique(&grantable.stores);
    return grantable;
}

static strings real_paths_of(const struct grantable *grantable, const char *path) {
    const char *rest = text_after(path, "${PROJECT}");
    strings paths = {0};
    if (!rest) PUSH(&paths, path);
    EACH (project, &grantable->projects)
        if (rest) PUSH(&paths, text_format("%s%s", *project, rest));
    return paths;
}

/* NULL, or why not. A job may have put a symlink at the path since it was used. */
static const char *objection_to(const struct grantable *grantable, const char *path, bool has_symlink) {
    const strings paths = real_paths_of(grantable, path);
    EACH (named, &paths) {
        const char *real = resolve_path(*named).path;
        if (!has_symlink && !text_equal(real, *named)) return "which has become a symlink";
        if (grantable_breadth(grantable, real) == BREADTH_NEVER)
            return "which would grant a home or a credential store";
    }
    return NULL;
}

static bool propose(struct proposal *proposal, const struct grantable *grantable, enum list_id id,
                    const char *path, const char *note, bool has_symlink) {
    const char *text = path_for_policy(path, NULL, grantable->home),
               *objection = objection_to(grantable, path, has_symlink);
    if (objection)
        PUSH(&proposal->left_out, text_format("%s, %s", text, objection));
    else
        PUSH(&proposal->entries,
             (struct proposed){list_info[id].key, .value = json_keep(json_new_text(text)), note});
    return !objection;
}

static void gather(struct json_object *records, const char *list, const struct path_set *except,
                   struct path_set *out) {
    EACH_JSON (record, records)
        EACH_JSON (item, json_at(record, list)) {
            const char *path = in_policy(record, text_of(item));
            if (path && !path_set_find(except, path)) path_set_add(out, path);
        }
}

static void fold_and_propose(struct proposal *proposal, struct json_object *records, enum list_id id,
                             struct proposed_paths *paths) {
    const bool writes = id == LIST_WRITE;
    struct path_set *granted = writes ? &paths->written : &paths->read, used = {.folding = &paths->grantable},
                    folded = used;
    gather(records, writes ? "written" : "read", &paths->written, &used);
    EACH (path, &used.paths) path_set_add(&folded, *path);
    path_set_fold(&folded, writes ? WRITE_CROWD : READ_CROWD);
    EACH (path, &folded.paths) {
        const char *note = path_set_find(&used, *path)
                               ? NULL
                               : text_format("for %zu paths in it", path_set_count_within(&used, *path));
        if (propose(proposal, &paths->grantable, id, *path, note, false)) path_set_add(granted, *path);
    }
    if (used.lost)
        PUSH(&proposal->lost,
             text_format("%ju paths, which found no room and could not be folded", (uintmax_t)used.lost));
    arena_free(&used.arena);
    arena_free(&folded.arena);
}

static bool is_readable(const struct proposed_paths *paths, const char *path) {
    return path_set_find(&paths->read, path) || path_set_find(&paths->written, path);
}

static const char *first_within(const struct proposed_paths *paths, const char *directory) {
    const struct path_set *const sets[] = {&paths->read, &paths->written};
    for (size_t i = 0; i < COUNT(sets); i++)
        EACH (path, &sets[i]->paths)
            if (path_within(*path, directory)) return *path;
    return NULL;
}

/* A symlink exists inside only if a grant is written through it. That grant gives nothing new. */
static void propose_symlink(struct proposal *proposal, const struct proposed_paths *paths,
                            struct json_object *record, struct json_object *symlink) {
    const char *link = in_policy(record, json_text_at(symlink, "path")),
               *target = in_policy(record, json_text_at(symlink, "target"));
    if (!link || !target || is_readable(paths, link) || !target[1]) return;
    bool is_whole = is_readable(paths, target) || json_object_get_boolean(json_at(symlink, "is_given"));
    const char *grant = is_whole ? target : first_within(paths, target);
    if (!grant) return;
    const char *path = text_format("%s%s", link, grant + strlen(target));
    const strings named = real_paths_of(&paths->grantable, path),
                  meant = real_paths_of(&paths->grantable, grant);
    if (named.count && meant.count && text_equal(resolve_path(named.items[0]).path, meant.items[0]))
        propose(proposal, &paths->grantable, LIST_READ, path, "for the symlink in it", true);
}

void proposed_paths_add(struct proposal *proposal, struct json_object *records, struct proposed_paths *out) {
    *out = (struct proposed_paths){.grantable = grantable_of_all(records)};
    fold_and_propose(proposal, records, LIST_WRITE, out);
    fold_and_propose(proposal, records, LIST_READ, out);
    EACH_JSON (record, records)
        EACH_JSON (symlink, json_at(record, "symlinks")) propose_symlink(proposal, out, record, symlink);
}

bool proposed_paths_cover(const struct proposed_paths *paths, struct json_object *record, const char *path,
                          bool writes) {
    path = in_policy(record, path);
    return path && (writes ? path_set_find(&paths->written, path) != NULL : is_readable(paths, path));
}

void proposed_paths_free(struct proposed_paths *paths) {
    arena_free(&paths->read.arena);
    arena_free(&paths->written.arena);
}
