/* What filesystem.write.unprotect lifts in the cascade, and what it leaves. */
#include "base/fd.h"
#include "base/path.h"
#include "policy/compose/compose.h"
#include "policy/rules.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <stdlib.h>

#define PROFILE "include: [workspace]\n"
#define LIFT "filesystem: {write: {unprotect: ['${WORKDIR}/.envrc']}}\n"
#define OWN(key) "filesystem: {write: {" key ": ['${WORKDIR}/.envrc']}}\n"
#define TIERS(...) ((const char *const[]){__VA_ARGS__, NULL})

static char directory[] = "/tmp/aasm-unprotect-XXXXXX";
static const char *project;

struct composed {
    struct policy policy;
    const char *errors;
};

/* Each tier is a file named by its number, from 1. `flag` is the path of --unprotect, or NULL. */
static struct composed compose(const char *const *tiers, const char *flag) {
    static char *const environment[] = {NULL};
    const char *home = path_parent(project);
    const struct host_env host_env = {home, home, project, resolve_path(project), .environment = environment};
    struct policy_request request = {0};
    struct diagnostics found = {0};
    struct composed out = {0};
    for (; *tiers; tiers++) {
        const char *file = text_format("%s/%zu.yaml", home, request.files.count + 1);
        SCOPED_FD fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        assert_true(fd_write_all(fd, *tiers, strlen(*tiers)));
        PUSH(&request.files, file);
    }
    if (flag)
        document_add(&request.flags, LIST_UNPROTECT,
                     (struct rule){.text = path_join(project, flag),
                                   .origin = {.author = BY_FLAG, .source = "--unprotect"}});
    bool is_valid = policy_compose(&request, &host_env, &out.policy, &found);
    EACH (file, &request.files) unlink(*file);
    out.errors = strings_join(&found.errors, "\n");
    assert_int_equal(is_valid, !*out.errors);
    return out;
}

static const struct rule *protector(struct composed composed, const char *name) {
    assert_string_equal(composed.errors, "");
    return rules_matching(&composed.policy.effective->lists[LIST_PROTECT].rules, path_join(project, name));
}

static bool protects_git_at(struct composed composed, const char *name) {
    assert_string_equal(composed.errors, "");
    EACH (rule, &composed.policy.effective->lists[LIST_PROTECT].rules)
        if (rule->git_control && !rule_is_lifted(rule, path_join(project, name))) return true;
    return false;
}

static void a_tier_lifts_its_own_profile_at_that_path_alone(void **state) {
    const struct composed by_key = compose(TIERS(PROFILE LIFT), NULL),
                          by_flag = compose(TIERS(PROFILE), ".envrc");
    (void)state;
    assert_non_null(protector(compose(TIERS(PROFILE), NULL), ".envrc"));
    assert_null(protector(by_key, ".envrc"));
    assert_null(protector(by_flag, ".envrc"));
    assert_non_null(protector(by_key, "sub/.envrc"));
    assert_non_null(protector(by_flag, ".vscode"));
}

static void it_takes_a_pattern_or_a_part_of_a_directory(void **state) {
    const struct composed everywhere = compose(TIERS(PROFILE), "**/.envrc"),
                          part = compose(TIERS(PROFILE), ".vscode/settings.json"),
                          hook = compose(TIERS(PROFILE), ".git/hooks/pre-commit");
    (void)state;
    assert_null(protector(everywhere, "a/b/.envrc"));
    assert_non_null(protector(everywhere, "a/b/.vscode"));
    assert_null(protector(part, ".vscode/settings.json"));
    assert_non_null(protector(part, ".vscode/tasks.json"));
    assert_false(protects_git_at(hook, ".git/hooks/pre-commit"));
    assert_true(protects_git_at(hook, ".git/hooks/pre-push"));
}

static void no_tier_lifts_anothers_profile(void **state) {
    (void)state;
    assert_non_null(protector(compose(TIERS(PROFILE, LIFT), NULL), ".envrc"));
    assert_non_null(protector(compose(TIERS(LIFT, PROFILE), NULL), ".envrc"));
    assert_non_null(protector(compose(TIERS(PROFILE, PROFILE LIFT), NULL), ".envrc"));
    assert_non_null(protector(compose(TIERS(PROFILE LIFT, PROFILE), NULL), ".envrc"));
    assert_null(protector(compose(TIERS(PROFILE LIFT, PROFILE LIFT), NULL), ".envrc"));
}

static void an_operators_own_rule_is_never_lifted(void **state) {
    static const char both[] =
        PROFILE "filesystem: {write: {protect: ['${WORKDIR}/**/.envrc'], unprotect: ['${WORKDIR}/.envrc']}}";
    (void)state;
    assert_non_null(protector(compose(TIERS(both), NULL), ".envrc"));
    assert_non_null(protector(compose(TIERS(OWN("protect"), PROFILE LIFT), NULL), ".envrc"));
}

static void the_flag_refuses_where_it_would_lift_nothing(void **state) {
    const char *const errors[] = {
        compose(TIERS(PROFILE OWN("protect")), ".envrc").errors,
        compose(TIERS(PROFILE OWN("deny")), ".envrc").errors,
        compose(TIERS(OWN("protect"), PROFILE), ".envrc").errors,
        compose(TIERS(PROFILE, PROFILE), ".envrc").errors,
        compose(TIERS(PROFILE, PROFILE), ".git/hooks").errors,
    };
    (void)state;
    for (size_t i = 0; i < COUNT(errors); i++) {
        assert_contains(errors[i], text_format("--unprotect %s/.", project));
        assert_contains(errors[i], "the flag lifts only what this run's own profiles protect");
        assert_contains(errors[i], "1.yaml");
        assert_contains(errors[i],
                        i < 3 ? "remove that rule" : "add the path to filesystem.write.unprotect in");
    }
    assert_contains(compose(TIERS(PROFILE), "../1.yaml").errors, "aasm's guard on policies");
}

static void the_flag_is_offered_only_where_it_would_work(void **state) {
    (void)state;
    assert_true(protector(compose(TIERS(PROFILE), NULL), ".envrc")->liftable);
    assert_false(protector(compose(TIERS(PROFILE, PROFILE), NULL), ".envrc")->liftable);
    assert_false(protector(compose(TIERS(OWN("protect")), NULL), ".envrc")->liftable);
}

static int make_project(void **state) {
    (void)state;
    if (!mkdtemp(directory)) return -1;
    project = path_join(resolve_path(directory).path, "project");
    return mkdir(project, 0700);
}

static int remove_project(void **state) {
    (void)state;
    return rmdir(project) == 0 ? rmdir(directory) : -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tier_lifts_its_own_profile_at_that_path_alone),
        cmocka_unit_test(it_takes_a_pattern_or_a_part_of_a_directory),
        cmocka_unit_test(no_tier_lifts_anothers_profile),
        cmocka_unit_test(an_operators_own_rule_is_never_lifted),
        cmocka_unit_test(the_flag_refuses_where_it_would_lift_nothing),
        cmocka_unit_test(the_flag_is_offered_only_where_it_would_work),
    };
    return cmocka_run_group_tests(tests, make_project, remove_project);
}
