#include "runner/cli/commands/running_run.h"

#include "runner/context.h"
#include "runner/log.h"
#include "runner/state.h"

bool running_run_find(struct host_env *host_env, const char *run_id, struct running *out, struct error *err) {
    return context_settle_workdir(host_env, NULL, err) &&
           (host_env->state ||
            error_set(err, 0, "there is no state directory; set HOME or AASM_STATE_DIR")) &&
           running_choose(host_env->state, state_project(host_env), run_id, out, err);
}

int running_run_fail(const struct error *err) {
    log_line("error: %s", err->text);
    return STATUS_INVALID;
}
