#include "runner/attestation/predicate.h"

#include "backends/changes/git_client.h"
#include "base/format/digest.h"
#include "base/format/json_write.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/host/system_directories.h"
#include "policy/lower/environment.h"
#include "runner/receipts/builder.h"
#include "runner/state.h"

typedef struct json_object json;

static const char *const ci_keys[] = {"repository", "commit", "pipeline", "attempt", "job"};

/* The variable that shows each system, and then one for each of ci_keys. */
static const struct {
    const char *provider, *marker, *variables[COUNT(ci_keys)];
} ci_systems[] = {
    {"github",
     "GITHUB_ACTIONS",
     {"GITHUB_REPOSITORY", "GITHUB_SHA", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_JOB"}},
    {"gitlab", "GITLAB_CI", {"CI_PROJECT_PATH", "CI_COMMIT_SHA", "CI_PIPELINE_ID", NULL, "CI_JOB_ID"}},
    {"buildkite",
     "BUILDKITE",
     {"BUILDKITE_PIPELINE_SLUG", "BUILDKITE_COMMIT", "BUILDKITE_BUILD_ID", "BUILDKITE_RETRY_COUNT",
      "BUILDKITE_JOB_ID"}},
    {"circleci",
     "CIRCLECI",
     {"CIRCLE_PROJECT_REPONAME", "CIRCLE_SHA1", "CIRCLE_WORKFLOW_ID", NULL, "CIRCLE_JOB"}},
    {"azure",
     "TF_BUILD",
     {"BUILD_REPOSITORY_NAME", "BUILD_SOURCEVERSION", "BUILD_BUILDID", "SYSTEM_JOBATTEMPT", "SYSTEM_JOBID"}},
    {"jenkins", "JENKINS_URL", {NULL, "GIT_COMMIT", "BUILD_TAG", NULL, "JOB_NAME"}},
};

static json *new_fact(json *predicate, const char *name, const char *basis) {
    json *fact = json_set(predicate, name, json_object_new_object());
    json_set(fact, "basis", json_new_text(basis));
    return fact;
}

static void set_text(json *fact, const char *key, const char *text, const struct redactor *redactor) {
    json_set(fact, key, json_new_text(text && redactor_matches(redactor, text) ? "(withheld)" : text));
}

static bool ask_git(const struct host_env *host_env, struct git_status *out, struct error *err) {
    const char *ignore = NULL;
    struct git_query query;
    if (!git_query_of(host_env, state_project(host_env), &query, &ignore))
        return error_set(err, 0, "the working directory is in no git work tree");
    return git_client_status(&query, ignore, out, err);
}

static void set_repository(json *predicate, const struct host_env *host_env,
                           const struct redactor *redactor) {
    struct git_status status = {.commit = ""};
    struct error err;
    if (!ask_git(host_env, &status, &err)) {
        set_text(new_fact(predicate, "repository", "unmeasured"), "reason", err.text, redactor);
        return;
    }
    json *fact = new_fact(predicate, "repository", "measured");
    json_set(fact, "commit", json_new_text(*status.commit ? status.commit : NULL));
    json_set(fact, "dirty", json_object_new_boolean(status.is_dirty != 0));
}

/* The first that the sandbox would execute. */
static const char *find_program(const struct spec *spec) {
    const char *name = spec->invocation.argv.items[0];
    if (strchr(name, '/')) return path_join(spec->workdir.path, name);
    const strings found =
        path_search_files(environment_get(&spec->environment, "PATH"), spec->workdir.path, name);
    EACH (path, &found) {
        const char *real = resolve_path(*path).path;
        enum access access = spec_access(&spec->files, real);
        bool visible = access >= ACCESS_READ ||
                       (access != ACCESS_DENIED && spec->files.baseline && path_is_system(real));
        if (visible && path_is_program(real)) return real;
    }
    return NULL;
}

static void set_program(json *predicate, const struct spec *spec, const struct redactor *redactor) {
    const char *path = find_program(spec),
               *digest = path && path_is_program(path) ? digest_hex_of_file(path) : NULL;
    json *fact = new_fact(predicate, "program", digest ? "measured" : "unmeasured");
    set_text(fact, "name", path_name(spec->invocation.argv.items[0]), redactor);
    if (digest)
        json_set(fact, "digest", json_new_text(text_format("sha256:%s", digest)));
    else
        json_set(fact, "reason", json_new_text("it was not found, or cannot be read"));
}

static void set_ci(json *predicate, const struct host_env *host_env) {
    for (size_t i = 0; i < COUNT(ci_systems); i++) {
        if (!host_env_getenv(host_env, ci_systems[i].marker)) continue;
        json *fact = new_fact(predicate, "ci", "asserted");
        json_set(fact, "provider", json_new_text(ci_systems[i].provider));
        for (size_t key = 0; key < COUNT(ci_keys); key++) {
            const char *variable = ci_systems[i].variables[key];
            json_set(fact, ci_keys[key],
                     json_new_text(variable ? host_env_getenv(host_env, variable) : NULL));
        }
        return;
    }
    json_set(new_fact(predicate, "ci", "unmeasured"), "reason",
             json_new_text("no CI system's variables are set"));
}

const char *predicate_measure(const struct spec *spec, const struct policy *policy,
                              const struct host_env *host_env) {
    const struct redactor redactor = redactor_for(spec, policy, host_env->environment);
    json *predicate = json_keep(json_object_new_object());
    json_set(predicate, "run_id", json_new_text(spec->invocation.identity.session_id));
    set_repository(predicate, host_env, &redactor);
    set_program(predicate, spec, &redactor);
    json_set(new_fact(predicate, "policy", "measured"), "digest",
             json_new_text(policy_digest(policy->effective)));
    set_ci(predicate, host_env);
    return json_format(predicate, JSON_COMPACT);
}
