/* Chooses the profile for files, and records the paths that it does not give. */
#include "base/fd.h"
#include "base/format/json_read.h"
#include "base/path.h"
#include "policy/parse/load.h"
#include "policy/parse/values.h"
#include "policy/rules.h"
#include "runner/learn/draft.h"
#include "runner/learn/yaml.h"

/* A job that lists a home, and then uses this many of its entries whole, is taken to go through all of it. */
enum { SWEEP_ENTRIES = 3 };

static bool compose(struct draft *draft, const char *profile, const char *tool) {
    const struct host_env *host_env = &draft->run->options->host_env;
    struct diagnostics found = {0};
    struct document *tier = NEW(struct document);
    documents tiers = {0};
    *tier = (struct document){.origin = {BY_OPERATOR, .source = "the learned policy"}, .includes_tool = tool};
    if (profile) load_profile(&(struct loader){.found = &found}, profile, NULL, tier);
    PUSH(&tiers, tier);
    return policy_compose(&(struct policy_request){.tiers = &tiers, .tool = tool}, host_env, &draft->given,
                          &found);
}

static void choose_profile(struct draft *draft) {
    const struct collector *collector = draft->collector;
    const char *tool = draft->run->options->policy.tool, *project = draft->project;
    bool changed_project = project && (path_set_count_within(&collector->written, project) ||
                                       path_set_count_within(&collector->made, project));
    const char *profile = draft_had_profile(draft, "ci")                             ? "ci"
                          : changed_project || draft_had_profile(draft, "workspace") ? "workspace"
                                                                                     : NULL;
    if (!compose(draft, profile, tool)) {
        draft->given = (struct policy){.effective = NEW(struct document)};
        if (profile)
            draft_remark(draft, "left_out", "the profile %s, which could not start a run here now", profile);
        return;
    }
    draft->has_workspace = profile;
    if (profile)
        draft_add(draft, "include", json_new_text(profile), "the project, your toolchains and a cache");
    if (tool)
        draft_add(draft, "include", json_new_text(INCLUDE_TOOL), text_format("what aasm run %s needs", tool));
}

/* The profile copies their settings without their secrets. */
static void find_copied_settings(struct draft *draft) {
    strings names = text_split("/etc/gitconfig ~/.gitconfig ~/.config/git/config ~/.config/git/ignore", ' ');
    EACH (item, &draft->given.setup.items)
        EACH (source, &item->sources)
            if (item->kind == SETUP_FILE) PUSH(&names, *source);
    EACH (name, &names) {
        const char *path = host_env_path(&draft->run->options->host_env, "/", *name);
        if (!path) continue;
        PUSH(&draft->copied_settings, resolve_path_parent(path).path);
        PUSH(&draft->copied_settings, resolve_path(path).path);
    }
}

/* The profile gives tools caches of their own, and the private home takes the notes that they keep beside
 * those. */
static bool is_brought_along(const struct draft *draft, const char *path, bool writes) {
    const char *home = draft->collector->grantable.home;
    if (!writes) return strings_contain(&draft->copied_settings, path);
    EACH (item, &draft->given.setup.items)
        if (item->kind == SETUP_PACKAGES && path_within(path, item->name)) return true;
    return draft->has_workspace && home &&
           (path_within(path, path_join(home, ".npm")) || path_within(path, path_join(home, "go/pkg")));
}

/* A tool fills its directory of the profile's ~/.cache as it did the real one, which the host trusts. */
static bool is_served_by_cache(const struct draft *draft, const char *path) {
    const struct collector *collector = draft->collector;
    if (!draft->has_workspace || !collector->grantable.home) return false;
    const char *cache = path_join(collector->grantable.home, ".cache");
    const struct rule *grant = rules_holding(&draft->spec->files.write, path);
    if (!path_within(path, cache) || !grant || !path_within(cache, grant->text)) return false;
    if (text_equal(path, cache)) return true;
    const char *top = text_slice(path, (size_t)(strchrnul(path + strlen(cache) + 1, '/') - path));
    return path_set_count_within(&collector->written, top) || path_set_count_within(&collector->made, top) ||
           path_set_count_within(&collector->ungrantable, top);
}

static bool is_given(const struct draft *draft, const char *path, bool writes) {
    const struct list *lists = draft->given.effective->lists;
    if (!writes &&
        (path_set_find(&draft->collector->baseline, path) || rules_holding(&lists[LIST_READ].rules, path)))
        return true;
    return rules_holding(&lists[LIST_WRITE].rules, path) || is_brought_along(draft, path, writes) ||
           is_served_by_cache(draft, path);
}

/* Granting each of its entries would be granting the home. Returns the homes that were gone through. */
static struct path_set find_sweeps(struct draft *draft, const struct path_set *used, const char *verb) {
    const struct collector *collector = draft->collector;
    struct path_set swept = {0};
    EACH (home, &collector->listed.paths) {
        size_t entries = 0;
        if (!grantable_holds_a_home(&collector->grantable, *home) || path_set_find(&swept, *home)) continue;
        EACH (path, &used->paths) entries += text_equal(path_parent(*path), *home);
        EACH (path, &collector->listed.paths)
            entries += used == &collector->read && path != home && text_equal(path_parent(*path), *home);
        if (entries < SWEEP_ENTRIES) continue;
        path_set_add(&swept, *home);
        draft_remark(draft, "left_out",
                     "what the job %s in %s, since it went through all of it; add what it needs", verb,
                     draft_path(draft, *home));
    }
    return swept;
}

static bool can_be_written(struct draft *draft, const char *path) {
    const char *text = draft_path(draft, path);
    struct rule rule = {0};
    if (!draft_may_keep(draft, path)) return false;
    if (yaml_is_plain_text(path) && !value_parse_entry(LIST_READ, text, &rule) && text_equal(rule.text, text))
        return true;
    draft_remark(draft, "left_out", "%s, which a policy cannot spell; grant its directory", text);
    return false;
}

static void add_path(struct draft *draft, const char *list, const char *path) {
    if (can_be_written(draft, path)) json_append(json_at(draft->root, list), json_new_text(path));
}

static void add_used(struct draft *draft, const struct path_set *used, bool writes) {
    struct path_set swept = find_sweeps(draft, used, writes ? "changed" : "read");
    EACH (path, &used->paths) {
        bool is_in_project = draft->project && path_within(*path, draft->project);
        if (is_given(draft, *path, writes) || (path_set_find(&swept, *path) && !is_in_project)) continue;
        add_path(draft, writes ? "written" : "read", *path);
    }
    arena_free(&swept.arena);
}

/* Go makes ~/go for its cache, which no job should share with the host. */
static void add_made_directory(struct draft *draft, const char *path) {
    strings names = {0};
    if (!is_brought_along(draft, path_join(path, "pkg"), true) ||
        !directory_names(path, MAX_SET_PATHS, &names))
        add_path(draft, "written", path);
    EACH (name, &names)
        if (!is_given(draft, path_join(path, *name), true))
            add_path(draft, "written", path_join(path, *name));
}

/* What is gone was temporary. A directory that stays can be granted by itself from now on. */
static void add_made(struct draft *draft) {
    EACH (path, &draft->collector->made.paths) {
        mode_t mode = resolve_path_parent(*path).mode;
        if (!mode || is_given(draft, *path, true)) continue;
        if (S_ISDIR(mode) && !path_is_scratch(path_parent(*path)))
            add_made_directory(draft, *path);
        else
            draft_remark(draft, "left_out", "making %s, since %s is never granted whole",
                         draft_path(draft, *path), draft_path(draft, path_parent(*path)));
    }
}

/* Programs look at each entry of a directory that they list. */
static bool was_only_listed(const struct collector *collector, const char *path) {
    return path_set_find(&collector->listed, path_parent(path));
}

static void add_symlinks(struct draft *draft, const struct path_set *symlinks) {
    const struct collector *collector = draft->collector;
    EACH (path, &symlinks->paths) {
        if (symlinks == &collector->looked_symlinks && was_only_listed(collector, *path)) continue;
        if (is_given(draft, *path, false) || grantable_store(&collector->grantable, *path)) continue;
        const struct resolved_path target = resolve_path(*path);
        if (!target.mode || !yaml_is_plain_text(target.path) || !draft_may_keep(draft, target.path) ||
            !can_be_written(draft, *path))
            continue;
        struct json_object *link = json_append(json_at(draft->root, "symlinks"), json_object_new_object());
        json_set(link, "path", json_new_text(*path));
        json_set(link, "target", json_new_text(target.path));
        json_set(link, "is_given", json_object_new_boolean(is_given(draft, target.path, false)));
    }
}

static void add_sockets(struct draft *draft) {
    const struct collector *collector = draft->collector;
    EACH (path, &collector->sockets.paths) {
        if (grantable_store(&collector->grantable, *path))
            draft_remark(draft, "left_out", "%s, which is in a credential store", draft_path(draft, *path));
        else if (can_be_written(draft, *path))
            draft_add(draft, list_info[LIST_SOCKETS].key, json_new_text(draft_path(draft, *path)), NULL);
    }
}

/* The directories above a grant exist inside. */
static bool would_exist(const struct draft *draft, const char *path) {
    const struct collector *collector = draft->collector;
    const struct path_set *const sets[] = {&collector->baseline, &collector->read,   &collector->written,
                                           &collector->made,     &collector->listed, &collector->sockets};
    for (size_t i = 0; i < COUNT(sets); i++)
        if (path_set_find(sets[i], path) || path_set_count_within(sets[i], path)) return true;
    EACH (rule, &draft->given.effective->lists[LIST_READ].rules)
        if (path_within(rule->text, path)) return true;
    return is_given(draft, path, false) || path_is_scratch(path) ||
           path_within(draft->spec->workdir.path, path) ||
           grantable_holds_a_home(&collector->grantable, path);
}

static void add_left_out(struct draft *draft) {
    const struct collector *collector = draft->collector;
    EACH (path, &collector->ungrantable.paths) {
        if (grantable_store(&collector->grantable, *path))
            draft_remark(draft, "left_out", "%s, which is a credential store", draft_path(draft, *path));
        else if (!is_given(draft, *path, true))
            draft_remark(draft, "left_out", "changing %s, which takes too wide a grant",
                         draft_path(draft, *path));
    }
    EACH (path, &collector->listed.paths)
        if (!is_given(draft, *path, false))
            draft_remark(draft, "left_out", "listing %s, which would grant all in it",
                         draft_path(draft, *path));
    EACH (path, &collector->looked.paths)
        if (!was_only_listed(collector, *path) && !would_exist(draft, *path))
            draft_remark(draft, "left_out", "%s, which was only looked at", draft_path(draft, *path));
}

void draft_files(struct draft *draft) {
    choose_profile(draft);
    if (draft->has_workspace) find_copied_settings(draft);
    add_used(draft, &draft->collector->read, false);
    add_used(draft, &draft->collector->written, true);
    add_made(draft);
    add_symlinks(draft, &draft->collector->symlinks);
    add_symlinks(draft, &draft->collector->looked_symlinks);
    add_sockets(draft);
    add_left_out(draft);
}
