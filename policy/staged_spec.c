#include "policy/staged_spec.h"

#include "base/path.h"
#include "policy/rules.h"

#include <errno.h>

bool spec_excludes(const struct recording_spec *recording, const char *path) {
    EACH (excluded, &recording->transaction.excluded)
        if (path_within(path, *excluded)) return true;
    return false;
}

static void drop_excluded(const struct recording_spec *recording, rules *grants) {
    rules kept = {0};
    EACH (grant, grants)
        if (!spec_excludes(recording, grant->text)) PUSH(&kept, *grant);
    *grants = kept;
}

void spec_leave_out_excluded(struct spec *spec) {
    struct file_spec *files = &spec->files;
    rules *const grants[] = {&files->read, &files->write, &files->sockets}, *const restrictions[] = {
                                                                                &files->read_deny,
                                                                                &files->write_deny,
                                                                                &files->protected,
                                                                                &files->credential_paths};
    if (!files->recording.transaction.excluded.count) return;
    for (size_t i = 0; i < COUNT(grants); i++) drop_excluded(&files->recording, grants[i]);
    for (size_t i = 0; i < COUNT(restrictions); i++)
        EACH (rule, restrictions[i]) {
            if (!spec_excludes(&files->recording, rule->text)) continue;
            struct resolved_path *absent = NEW(struct resolved_path);
            *absent = (struct resolved_path){rule->text, .errnum = ENOENT, .links = rule->place->links};
            rule->place = absent;
        }
}

struct move {
    const char *project, *prefix;
};

static const char *prefixed(const struct move *move, const char *path) {
    return path_clean(text_format("%s%s", move->prefix, path));
}

static const char *moved(const struct move *move, const char *path) {
    return path && path_within(path, move->project) ? prefixed(move, path) : path;
}

static strings all_moved(const struct move *move, const strings *paths) {
    strings result = {0};
    EACH (path, paths) PUSH(&result, moved(move, *path));
    return result;
}

static const struct resolved_path *place_at(const char *path) {
    struct resolved_path *place = NEW(struct resolved_path);
    *place = resolve_path(path);
    return place;
}

/* The directories above the project are above the stage too, so a pattern that starts in one keeps its
 * meaning. */
static struct rule rule_beneath_prefix(const struct move *move, struct rule rule) {
    pattern_list *lifted = NEW(pattern_list);
    if (rule.lifted) {
        EACH (pattern, rule.lifted) {
            PUSH(lifted, *pattern);
            PUSH(lifted,
                 (struct pattern){prefixed(move, pattern->base), pattern->glob, pattern->skips_packages});
        }
        rule.lifted = lifted;
    }
    if (rule.git_control) return rule;
    rule.place = place_at(prefixed(move, rule_pattern(&rule).base));
    rule.text = rule.unresolved = prefixed(move, rule.text);
    if (rule.pattern.base) rule.pattern.base = prefixed(move, rule.pattern.base);
    return rule;
}

static void move_grants(const struct move *move, rules *grants) {
    rules result = {0};
    EACH (grant, grants) {
        struct rule staged = *grant;
        if (!path_within(grant->text, move->project)) PUSH(&result, *grant);
        if (path_within(move->project, grant->text)) staged.text = move->project;
        if (path_within(staged.text, move->project)) PUSH(&result, rule_beneath_prefix(move, staged));
    }
    rules_normalise(&result);
    *grants = result;
}

/* A rule whose path leads through a symlink of the project keeps that symlink from being changed. */
static void move_links(const struct move *move, struct rule *rule) {
    struct resolved_path *place = NEW(struct resolved_path);
    *place = *rule->place;
    place->links = (struct resolved_path){0}.links;
    EACH (link, &rule->place->links) {
        PUSH(&place->links, *link);
        if (path_within(link->path, move->project))
            PUSH(&place->links, (struct link){prefixed(move, link->path), link->target});
    }
    rule->place = place;
}

static void copy_restrictions(const struct move *move, rules *list) {
    rules result = {0};
    EACH (rule, list) {
        const char *base = rule_pattern(rule).base;
        move_links(move, rule);
        PUSH(&result, *rule);
        if (path_within(base, move->project) || path_within(move->project, base))
            PUSH(&result, rule_beneath_prefix(move, *rule));
    }
    rules_normalise(&result);
    *list = result;
}

static void move_repository(const struct move *move, struct file_spec *files) {
    struct git_repository *git = memcpy(NEW(struct git_repository), files->git, sizeof *git);
    git->git_dir = moved(move, git->git_dir);
    git->directories = all_moved(move, &git->directories);
    git->control.fixed = all_moved(move, &git->control.fixed);
    git->control.pointers = all_moved(move, &git->control.pointers);
    files->git = git;
    files->git_secret_configs = all_moved(move, &files->git_secret_configs);
    EACH (rule, &files->git_control) *rule = rule_beneath_prefix(move, *rule);
}

/* A value may be a list of paths, as PATH is. */
static const char *variable_moved(const struct move *move, const char *entry) {
    struct buffer result = {0};
    size_t length = strcspn(entry, "=");
    buffer_add(&result, entry, length);
    for (const char *at = entry + length; *at; at += length + 1) {
        length = strcspn(at + 1, ":");
        buffer_printf(&result, "%c%s", *at, moved(move, text_slice(at + 1, length)));
    }
    return buffer_text(&result);
}

void spec_move_project(struct spec *spec, const char *prefix) {
    struct file_spec *files = &spec->files;
    const struct move move = {files->recording.project, prefix};
    struct host_env *host_env = memcpy(NEW(struct host_env), files->host_env, sizeof *host_env);
    rules *const restrictions[] = {&files->read_deny,          &files->write_deny,
                                   &files->protected,          &files->credential_paths,
                                   &files->read_deny_patterns, &files->write_deny_patterns,
                                   &files->protected_patterns};
    move_grants(&move, &files->read);
    move_grants(&move, &files->write);
    for (size_t i = 0; i < COUNT(restrictions); i++) copy_restrictions(&move, restrictions[i]);
    PUSH(&files->read_deny,
         (struct rule){.text = move.project,
                       .place = place_at(move.project),
                       .unresolved = move.project,
                       .origin = {BY_AASM, .source = "aasm's guard on the project of a transaction"}});
    rules_normalise(&files->read_deny);
    move_repository(&move, files);
    host_env->workdir = spec->workdir = resolve_path(moved(&move, spec->workdir.path));
    host_env->project = moved(&move, host_env->project);
    files->host_env = host_env;
    spec->invocation.argv = all_moved(&move, &spec->invocation.argv);
    EACH (entry, &spec->environment) *entry = variable_moved(&move, *entry);
}
