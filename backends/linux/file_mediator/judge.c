#include "backends/linux/file_mediator/judge.h"

#include "backends/linux/file_mediator/areas.h"
#include "backends/linux/file_mediator/case_folding.h"
#include "backends/linux/file_mediator/git/secret_config.h"
#include "backends/linux/file_mediator/mediator.h"
#include "backends/linux/file_mediator/views.h"
#include "base/path.h"

enum { MAX_ADDED_RULES = 20000 };

struct compiled_rule {
    const struct guard_rule *rule;
    struct pattern folded;
    const char *needle; /* a folded path that lacks it is not covered */
};

static VEC(struct compiled_rule) compiled;
static strings hard_links;

static void compile(const struct guard_rule *rule) {
    const struct pattern folded = {fold_case(rule->pattern.base), fold_case(rule->pattern.glob),
                                   rule->pattern.skips_packages};
    const char *last = path_name(*folded.glob ? folded.glob : folded.base);
    if (!rule->git_control)
        PUSH(&compiled, (struct compiled_rule){rule, folded, strchr(last, '*') ? "" : last});
}

static void compile_plan(void) {
    static bool done;
    ARENA_USE(NULL);
    if (done) return;
    EACH (rule, &file_mediator.plan->guard.rules) compile(rule);
    done = true;
}

void judge_note_hard_link(const char *path) {
    ARENA_USE(NULL);
    if (hard_links.count < MAX_ADDED_RULES && !strings_contain(&hard_links, path))
        PUSH(&hard_links, text_format("%s", path));
}

bool judge_add_rule(const struct guard_rule *rule) {
    compile_plan();
    EACH (known, &compiled)
        if (known->rule->kind == rule->kind && known->rule->origin == rule->origin &&
            !*known->rule->pattern.glob && text_equal(known->rule->pattern.base, rule->pattern.base))
            return true;
    if (compiled.count >= file_mediator.plan->guard.rules.count + MAX_ADDED_RULES) return false;
    ARENA_USE(NULL);
    struct guard_rule *kept = NEW(struct guard_rule);
    *kept = (struct guard_rule){rule->kind, rule->origin,
                                .pattern = {text_format("%s", rule->pattern.base), "", false}};
    EACH (original, &file_mediator.plan->guard.rules)
        if (original->origin == rule->origin) kept->lifted = original->lifted;
    compile(kept);
    return true;
}

const struct guard_rule *judge_git_rule(const char *path) {
    const struct guard_rule *strongest = NULL;
    EACH (rule, &file_mediator.plan->guard.rules)
        if (rule->git_control && (!strongest || rule->kind > strongest->kind) &&
            !patterns_cover(&rule->lifted, path))
            strongest = rule;
    return strongest;
}

static const char *first_components(const char *path, size_t count) {
    const char *end = path;
    while (count-- && *end) end = strchrnul(end + 1, '/');
    return end > path ? text_slice(path, (size_t)(end - path)) : "/";
}

static struct pattern_match match(const struct compiled_rule *compiled_rule, const char *path,
                                  const char *folded, bool wants_way) {
    if (!wants_way && !strstr(folded, compiled_rule->needle)) return (struct pattern_match){0};
    const struct pattern_match exact = pattern_match(&compiled_rule->rule->pattern, path);
    if (exact.covers || (wants_way && exact.leads_to)) return exact;
    const struct pattern_match loose = pattern_match(&compiled_rule->folded, folded);
    return (loose.covers || (wants_way && loose.leads_to)) && path_may_fold_case(path) ? loose : exact;
}

/* `git gc` locks and rewrites the reflogs of every worktree. */
static bool is_upkeep(struct change change, const char *record) {
    return text_ends_with(change.path, ".lock") ||
           (change.kind != CHANGE_LEAVE && path_within(change.path, path_join(record, "logs")));
}

/* A lifted path needs the directories above it. */
static bool leads_to_lifted(const struct guard_rule *rule, struct change change) {
    EACH (lifted, &rule->lifted)
        if (change.kind == CHANGE_ARRIVE && S_ISDIR(change.type) &&
            pattern_match(lifted, change.path).leads_to)
            return true;
    return false;
}

static struct judgement by_covering_rule(const struct guard_rule *rule, struct change change,
                                         const char *root) {
    struct judgement judgement = {VERDICT_READ_ONLY, rule, root, NULL, {0}};
    switch ((enum guard_kind)rule->kind) {
    case GUARD_DENY: judgement.verdict = VERDICT_DENIED; return judgement;
    case GUARD_READ_ONLY: return judgement;
    case GUARD_PROTECT:
        judgement.verdict = leads_to_lifted(rule, change) ? VERDICT_PLAIN : VERDICT_PROTECTED;
        return judgement;
    case GUARD_WORKTREE:
        judgement.why = "it is git's record of a worktree that this run cannot see";
        return is_upkeep(change, root) ? (struct judgement){0} : judgement;
    case GUARD_KEEP:
        judgement.why = "the project's repository needs it";
        return change.kind == CHANGE_LEAVE ? judgement : (struct judgement){0};
    case GUARD_NO_SYMLINK:
    case GUARD_KIND_COUNT: break;
    }
    return (struct judgement){0};
}

static struct judgement by_rule(const struct compiled_rule *compiled_rule, struct change change,
                                const char *folded) {
    const struct guard_rule *rule = compiled_rule->rule;
    bool adds_symlink = change.kind == CHANGE_ARRIVE && S_ISLNK(change.type) && rule->kind != GUARD_DENY;
    const struct pattern_match found = match(compiled_rule, change.path, folded, adds_symlink);
    if ((!found.covers && !(adds_symlink && found.leads_to)) || patterns_cover(&rule->lifted, change.path))
        return (struct judgement){0};
    const char *root = found.covers ? first_components(change.path, found.depth) : change.path;
    if (found.covers && rule->kind != GUARD_NO_SYMLINK) return by_covering_rule(rule, change, root);
    if (!adds_symlink || !text_equal(root, change.path)) return (struct judgement){0};
    return (struct judgement){
        VERDICT_READ_ONLY, rule, root, "a symlink there would lead the host past a protected path", {0}};
}

static struct judgement by_rules(struct change change, enum guard_kind weakest) {
    struct judgement strongest = {0};
    const char *folded = fold_case(change.path);
    compile_plan();
    EACH (rule, &compiled) {
        const struct judgement next =
            rule->rule->kind >= weakest ? by_rule(rule, change, folded) : (struct judgement){0};
        bool is_higher =
            next.verdict && next.verdict == strongest.verdict && strlen(next.root) < strlen(strongest.root);
        if (next.verdict > strongest.verdict || is_higher) strongest = next;
    }
    return strongest.verdict && area_is_private(change.path) ? (struct judgement){0} : strongest;
}

static struct judgement by_git_layout(struct change change) {
    const struct guard_rule *rule = judge_git_rule(change.path);
    if (!rule) return (struct judgement){0};
    const struct git_file file = git_classify(change.path, change.type, change.assumption);
    struct judgement judgement = {VERDICT_CHECKED, rule, file.root ? file.root : change.path, NULL, file};
    if (file.kind == GIT_FILE_RUN) {
        judgement.verdict = rule->kind == GUARD_PROTECT ? VERDICT_PROTECTED : VERDICT_READ_ONLY;
    } else if (file.kind && !S_ISREG(change.type)) {
        judgement = (struct judgement){VERDICT_READ_ONLY, rule, change.path,
                                       "git would follow or read what is put there", file};
    } else if (change.kind == CHANGE_ARRIVE && S_ISLNK(change.type) &&
               !git_allows_symlink(change.path, change.link, change.assumption)) {
        judgement = (struct judgement){VERDICT_READ_ONLY, rule, change.path,
                                       "git would write through a symlink in its directory", file};
    }
    return judgement.verdict == VERDICT_CHECKED && !file.kind ? (struct judgement){0} : judgement;
}

static struct judgement by_name(struct change change) {
    const struct judgement ruled = by_rules(change, 0);
    if (ruled.verdict > VERDICT_PROTECTED) return ruled;
    const char *view = views_top_of(change.path);
    const struct judgement held = {VERDICT_PROTECTED, ruled.rule, view, NULL, {0}};
    if (view && (ruled.verdict || !text_equal(view, change.path))) return held;
    if (ruled.verdict) return ruled;
    const struct judgement git = by_git_layout(change);
    return view && git.verdict != VERDICT_CHECKED ? held : git;
}

struct judgement judge_change(struct change change) {
    return secret_config_judge(by_name(change), change);
}

struct judgement judge_read(const char *path) {
    return by_rules((struct change){.path = path}, GUARD_DENY);
}

/* An overlay shows its files with a device of its own. */
static bool is_same_file(const char *path, const struct stat *status) {
    struct stat other;
    if (lstat(path, &other) < 0 || other.st_ino != status->st_ino) return false;
    return other.st_dev == status->st_dev ||
           (file_mediator.plan->guard.recording.is_overlay && other.st_size == status->st_size &&
            other.st_mtime == status->st_mtime);
}

/* Each plain path of a rule is looked at once. */
static void note_hard_links_of_rules(void) {
    static size_t examined;
    compile_plan();
    for (struct stat status; examined < compiled.count; examined++) {
        const struct guard_rule *rule = compiled.items[examined].rule;
        if (rule->kind >= GUARD_PROTECT && !*rule->pattern.glob && lstat(rule->pattern.base, &status) == 0 &&
            S_ISREG(status.st_mode) && status.st_nlink > 1)
            judge_note_hard_link(rule->pattern.base);
    }
}

struct judgement judge_other_names(const char *path, const struct stat *status) {
    if (!S_ISREG(status->st_mode) || status->st_nlink < 2) return (struct judgement){0};
    note_hard_links_of_rules();
    EACH (other, &hard_links) {
        if (text_equal(*other, path) || !is_same_file(*other, status)) continue;
        const struct judgement named =
            judge_change((struct change){CHANGE_CONTENT, *other, S_IFREG, NULL, NULL});
        if (named.verdict >= VERDICT_PROTECTED && !(named.rule && patterns_cover(&named.rule->lifted, path)))
            return (struct judgement){named.verdict == VERDICT_DENIED ? VERDICT_DENIED : VERDICT_READ_ONLY,
                                      named.rule,
                                      path,
                                      text_format("it is a hard link to %s", *other),
                                      {0}};
    }
    return (struct judgement){0};
}
