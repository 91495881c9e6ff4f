/* aasm-oci hook STAGE: each reads a JSON document on standard input. */
#include "base/fd.h"
#include "base/path.h"
#include "oci/commands.h"
#include "oci/monitor/monitor.h"
#include "oci/runtime/early_signal.h"
#include "oci/runtime/exec_listener.h"
#include "oci/runtime/restart.h"
#include "runner/log.h"
#include "runner/receipts/latest.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

static int fail(const char *stage, const struct error *err) {
    log_line("error: aasm-oci hook %s: %s", stage, err->text);
    return STATUS_INVALID;
}

/* Podman drops what this stage says. So a bad policy is left for createRuntime to refuse, whose reason is
 * shown. */
static int precreate(struct settings *settings) {
    struct container_policy policy = {0};
    struct diagnostics found = {0};
    struct error err;
    struct json_object *config = config_read(NULL, &err);
    if (!config || !settings_prepare(settings, &err)) return fail("precreate", &err);
    bool loaded = container_policy_load(config, settings, &policy, &found);
    if (!restart_keeps_hooks(&err) || !exec_listener_start(config, settings, &err))
        settings->refusal = text_format("%s", err.text);
    if (!config_rewrite(config, settings, loaded ? policy.effective : NEW(struct document), &err)) {
        if (settings->exec_socket) exec_listener_stop(settings->exec_socket);
        return fail("precreate", &err);
    }
    return print_text(json_format(config, JSON_INDENTED));
}

struct state {
    const char *id, *bundle;
    int64_t pid;
};

/* Its status is not read: at createRuntime, runc says "creating" and crun "created". */
static bool read_state(struct state *out, bool with_process, struct error *err) {
    struct json_object *state = config_read(NULL, err), *pid = json_at(state, "pid");
    *out = (struct state){json_text_at(state, "id"), json_text_at(state, "bundle"),
                          json_object_is_type(pid, json_type_int) ? json_object_get_int64(pid) : 0};
    if (!state) return false;
    const char *lacking = !out->id || !*out->id                                   ? "id"
                          : !out->bundle || *out->bundle != '/'                   ? "absolute bundle"
                          : with_process && (out->pid <= 0 || out->pid > INT_MAX) ? "pid"
                                                                                  : NULL;
    return !lacking ||
           error_set(err, 0, "the container's state has no %s; this hook is for an OCI runtime to call",
                     lacking);
}

/* crun sends a hook's output to /dev/null, where a reason would be lost. */
static void speak_through_the_runtime(void) {
    struct stat ours, null;
    if (fstat(STDERR_FILENO, &ours) < 0 || stat("/dev/null", &null) < 0 || !S_ISCHR(ours.st_mode) ||
        ours.st_rdev != null.st_rdev)
        return;
    SCOPED_FD runtime = (int)syscall(SYS_pidfd_open, getppid(), 0);
    SCOPED_FD theirs = (int)syscall(SYS_pidfd_getfd, runtime, STDERR_FILENO, 0);
    /* Yama may forbid that, and not this. */
    if (theirs < 0)
        theirs = open(text_format("/proc/%d/fd/2", getppid()),
                      O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (theirs >= 0) dup2(theirs, STDERR_FILENO);
}

static bool check_config(struct json_object *config, const struct settings *settings, struct error *err) {
    if (settings->refusal) return error_set(err, 0, "%s", settings->refusal);
    if (json_count(json_at(config, "hooks.startContainer")))
        return error_set(err, 0,
                         "a startContainer hook would run the container's files outside the policy; make it "
                         "a createContainer hook, "
                         "or a part of the entrypoint");
    return config_is_entered(json_at(config, "process")) ||
           error_set(err, 0,
                     "the container would not start through aasm; install the precreate hook, or use "
                     "aasm-oci as its runtime");
}

static int create_runtime(const struct settings *settings) {
    speak_through_the_runtime();
    struct state state;
    struct container_policy policy;
    struct diagnostics found = {0};
    struct error err;
    struct json_object *config =
        read_state(&state, true, &err) ? config_read(path_join(state.bundle, "config.json"), &err) : NULL;
    if (!config || !settings_prepare(settings, &err) || !check_config(config, settings, &err))
        return fail("createRuntime", &err);
    const struct host_env in_bundle = monitor_in_bundle(settings, state.bundle);
    if (!latest_note_launch(&in_bundle, NULL, &err)) return fail("createRuntime", &err);
    struct monitor monitor = {0};
    if (container_policy_load(config, settings, &policy, &found))
        monitor = monitor_plan(settings, state.id, state.bundle, config, &policy, &found);
    log_diagnostics(&found);
    if (found.error_count) return STATUS_INVALID;
    monitor.container = (pid_t)state.pid;
    return monitor_start(&monitor, &err) ? 0 : fail("createRuntime", &err);
}

static int poststop(const struct settings *settings) {
    struct state state;
    struct error err;
    if (settings->exec_socket) exec_listener_stop(settings->exec_socket);
    if (!read_state(&state, false, &err)) return fail("poststop", &err);
    early_signal_take(settings, state.id);
    if (settings->host_env.state) monitor_await(settings, settings_lock(settings, state.id, state.bundle));
    return 0;
}

int oci_hook(struct settings *settings, const strings *words) {
    const char *stage = words->count == 1 ? words->items[0] : "";
    if (text_equal(stage, "precreate")) return precreate(settings);
    if (text_equal(stage, "createRuntime")) return create_runtime(settings);
    if (text_equal(stage, "poststop")) return poststop(settings);
    log_line("error: write: aasm-oci hook precreate|createRuntime|poststop");
    return STATUS_USAGE;
}
