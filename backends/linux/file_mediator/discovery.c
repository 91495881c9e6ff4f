#include "backends/linux/file_mediator/discovery.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/client.h"
#include "backends/linux/file_mediator/git/tracked_links.h"
#include "backends/linux/file_mediator/judge.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/views.h"
#include "base/fd.h"
#include "base/os/resolved_path.h"
#include "base/path.h"

#include <time.h>

/* What the host changes is seen within the first time, plus the second for each file that has to be looked
 * at. A write in that interval is no worse than one just before the host's change. */
enum { FRESH_NANOSECONDS = 1000000, NANOSECONDS_PER_SOURCE = 20000 };
enum { SLOTS = 1024, MAX_SEARCHED_ENTRIES = 512, MAX_SEARCHED_DEPTH = 3 };

#define TOO_MANY_RULES                                                                                       \
    "the repositories and symlinks in the grants name too many paths to protect; grant less"

/* Its texts are in memory of its own, so that a slot takes little. */
struct visit {
    char *directory, *problem;
    char *sources; /* each ends with a NUL */
    size_t source_count;
    uint64_t stamp, fresh_until, generation;
};

static struct visit visits[SLOTS];
static uint64_t generation;

static uint64_t now(void) {
    struct timespec time = {0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static char *copy(const char *data, size_t length) {
    char *kept = malloc(length + 1);
    if (!kept) arena_exhausted();
    return memcpy(kept, data, length + 1);
}

static void forget_repository(struct visit *visit) {
    free(visit->problem);
    free(visit->sources);
    *visit = (struct visit){.directory = visit->directory};
}

static struct visit *slot_of(const char *directory, bool *is_new) {
    struct visit *visit = &visits[text_hash(directory) % SLOTS];
    *is_new = !visit->directory || !text_equal(visit->directory, directory);
    if (!*is_new) return visit;
    forget_repository(visit);
    free(visit->directory);
    visit->directory = copy(directory, strlen(directory));
    return visit;
}

static bool protect_link_target(const struct guard_rule *rule, const char *link) {
    const struct resolved_path target = resolve_path(link);
    struct guard_rule added = {rule->kind, rule->origin, .pattern.base = target.path};
    /* A link to a directory above it would protect the whole project. */
    if (!path_within(link, target.path) && area_of(target.path) & RULE_GUARDED && !judge_add_rule(&added))
        return false;
    EACH (further, &target.links) {
        added.pattern.base = further->path;
        if (area_of(further->path) & RULE_GUARDED && !judge_add_rule(&added)) return false;
    }
    return true;
}

/* `path` is protected. Settings lie near the top of their directory, so the search is bounded. */
static bool search_for_links(const struct guard_rule *rule, const char *path, unsigned depth,
                             size_t *budget) {
    struct stat status;
    strings names = {0};
    if (lstat(path, &status) < 0 || patterns_cover(&rule->lifted, path) || views_top_of(path)) return true;
    if (S_ISLNK(status.st_mode)) return rule->kind == GUARD_DENY || protect_link_target(rule, path);
    if (S_ISREG(status.st_mode) && status.st_nlink > 1) judge_note_hard_link(path);
    if (!S_ISDIR(status.st_mode) || depth == MAX_SEARCHED_DEPTH || !directory_names(path, *budget, &names))
        return true;
    *budget -= names.count;
    EACH (name, &names)
        if (!search_for_links(rule, path_join(path, *name), depth + 1, budget)) return false;
    return true;
}

static bool search_protected_names(const char *directory) {
    if (strstr(directory, "/.git/")) return true;
    EACH (rule, &file_mediator.plan->guard.rules) {
        const char *name = path_name(*rule->pattern.glob ? rule->pattern.glob : rule->pattern.base);
        if (rule->kind < GUARD_PROTECT || rule->git_control || strchr(name, '*')) continue;
        const char *path = path_join(directory, name);
        size_t budget = MAX_SEARCHED_ENTRIES;
        if (pattern_match(&rule->pattern, path).covers && !search_for_links(rule, path, 0, &budget))
            return false;
    }
    return true;
}

static bool follow_if_protected(const char *link) {
    EACH (rule, &file_mediator.plan->guard.rules)
        if (rule->kind >= GUARD_PROTECT && !rule->git_control && pattern_match(&rule->pattern, link).covers &&
            !search_for_links(rule, link, 0, &(size_t){0}))
            return false;
    return true;
}

/* An index can be large, and a directory's slot is soon taken by another. So each work tree is searched once.
 */
static bool search_tracked_links(const char *directory) {
    static strings searched;
    ARENA_SCOPE;
    if (access(path_join(directory, ".git"), F_OK) < 0 || strings_contain(&searched, directory)) return true;
    const struct tracked_links links = git_tracked_links(directory);
    EACH (link, &links.symlinks)
        if (!follow_if_protected(*link)) return false;
    EACH (submodule, &links.submodules) {
        const char *real = resolve_path(*submodule).path;
        if (path_within(real, directory) && !text_equal(real, directory) && !search_tracked_links(real))
            return false;
    }
    {
        ARENA_USE(NULL);
        PUSH(&searched, text_format("%s", directory));
    }
    return true;
}

static uint64_t mix(uint64_t stamp, uint64_t value) {
    return (stamp ^ value) * 0x100000001b3 + (stamp >> 29);
}

static uint64_t mix_file(uint64_t stamp, const struct stat *status) {
    stamp = mix(mix(stamp, status->st_ino), (uint64_t)status->st_size);
    return mix(mix(stamp, (uint64_t)status->st_ctim.tv_sec), (uint64_t)status->st_ctim.tv_nsec);
}

/* 0 if there is no repository. A git directory's own times change with every lock file, so they are left out.
 */
static uint64_t stamp_of(const struct visit *visit, bool is_top) {
    struct stat status;
    uint64_t stamp = is_top;
    if (lstat(path_join(visit->directory, ".git"), &status) == 0)
        stamp = S_ISDIR(status.st_mode) ? mix(stamp, status.st_ino) : mix_file(stamp, &status);
    else if (errno != ENOENT)
        stamp = mix(stamp, (uint64_t)errno);
    if (!text_equal(path_name(visit->directory), ".git") &&
        git_likeness(visit->directory, NULL) == GIT_LIKE_WHOLLY)
        stamp = mix(stamp, 2);
    const char *source = visit->sources;
    for (size_t i = 0; stamp && i < visit->source_count; i++, source += strlen(source) + 1)
        stamp = stat(source, &status) == 0 ? mix_file(stamp, &status) : mix(stamp, (uint64_t)errno);
    return stamp;
}

const char *discovery_add_rules(const struct repository_rules *found) {
    EACH (rule, &found->rules)
        if (!judge_add_rule(rule)) return TOO_MANY_RULES;
    return *found->problem ? found->problem : NULL;
}

static void read_repository(struct visit *visit, bool is_top) {
    const struct repository_rules found =
        client_repository(is_top ? REQUEST_REPOSITORIES : REQUEST_REPOSITORY, visit->directory, NULL);
    const char *problem = discovery_add_rules(&found);
    struct buffer sources = {0};
    EACH (source, &found.sources) buffer_add(&sources, *source, strlen(*source) + 1);
    visit->problem = problem ? copy(problem, strlen(problem)) : NULL;
    visit->sources = copy(buffer_text(&sources), sources.length);
    visit->source_count = found.sources.count;
    visit->stamp = stamp_of(visit, is_top);
}

static void mark_fresh(struct visit *visit) {
    visit->generation = generation;
    visit->fresh_until = now() + FRESH_NANOSECONDS + visit->source_count * NANOSECONDS_PER_SOURCE;
}

static const char *visit_one(const char *directory, bool is_top, uint64_t time) {
    bool is_new = false;
    struct visit *visit = slot_of(directory, &is_new);
    if (is_new && !(search_protected_names(directory) && search_tracked_links(directory))) {
        visit->directory[0] = '\0';
        return TOO_MANY_RULES;
    }
    if (is_new || visit->generation != generation || time >= visit->fresh_until) {
        uint64_t stamp = judge_git_rule(directory) ? stamp_of(visit, is_top) : 0;
        if (stamp != visit->stamp || visit->problem) {
            forget_repository(visit);
            if (stamp) read_repository(visit, is_top);
        }
        mark_fresh(visit);
    }
    return visit->problem ? text_format("%s", visit->problem) : NULL;
}

const char *discovery_visit(const char *directory) {
    const char *top = area_guarded_top(directory);
    uint64_t time = now();
    if (!top) return NULL;
    for (const char *end = directory + strlen(top);; end = strchrnul(end + 1, '/')) {
        const char *next = text_slice(directory, (size_t)(end - directory));
        const char *problem = views_top_of(next) ? NULL : visit_one(next, text_equal(next, top), time);
        if (problem || !*end) return problem;
    }
}

const char *discovery_visit_link(const char *link) {
    if (area_is_private(link)) return NULL;
    return follow_if_protected(link) ? discovery_visit(path_parent(link)) : TOO_MANY_RULES;
}

void discovery_note_empty(const char *directory) {
    bool is_new = false;
    struct visit *visit = slot_of(directory, &is_new);
    forget_repository(visit);
    mark_fresh(visit);
}

void discovery_invalidate(void) { generation++; }
