#include "runner/receipts/chosen_run.h"

#include "runner/context.h"
#include "runner/log.h"
#include "runner/receipts/latest.h"

#include <unistd.h>

static bool find(const struct host_env *host_env, const char *run_id, bool may_fall_back, struct stored *out,
                 bool *fell_back, struct error *err) {
    struct host_env here = *host_env;
    if (run_id && !*run_id)
        return error_set(err, 0,
                         "the RUN_ID is empty; give one, or leave it out for this project's latest run");
    if (run_id) return store_find(host_env, run_id, out, err);
    if (!context_settle_workdir(&here, NULL, err)) return false;
    return latest_find(&here, out, fell_back, err) ||
           (*fell_back && may_fall_back && store_find(host_env, NULL, out, err));
}

const char *chosen_run_project(const struct verification *verification) {
    struct error err;
    struct json_object *events = verification_events(verification, &err);
    EACH_JSON (event, events)
        if (json_is(event, "type", "start") && json_text_at(event, "target"))
            return json_text_at(event, "target");
    return NULL;
}

bool chosen_run_open(const struct host_env *host_env, const char *run_id, bool may_fall_back,
                     struct verification *out, struct error *err) {
    struct stored run;
    bool fell_back = false, opened = false;
    /* A run is renamed once, when it ends. */
    for (int attempt = 0; attempt < 2; attempt++) {
        if (!find(host_env, run_id, may_fall_back, &run, &fell_back, err)) return false;
        const char *path = store_path(host_env, &run, RECEIPT_SUFFIX);
        struct stat status;
        if (stat(path, &status) == 0 && status.st_mode & 077) chmod(path, 0600);
        opened = verify_receipt(path, true, out, err);
        if (access(path, F_OK) == 0) break;
    }
    if (!opened || !fell_back) return opened;
    const char *project = chosen_run_project(out);
    log_line("this project has had no run, so this is the latest of all, from %s",
             project ? project : "another directory");
    return true;
}
