#include "runner/cli/jq.h"

#include "base/os/helper.h"
#include "base/os/install.h"
#include "runner/log.h"

const char *jq_program(void) { return install_path("libexec/aasm/aasm-jq"); }

bool jq_evaluate(const char *json, const char *filter, const char **out, struct error *err) {
    const char *const argv[] = {"aasm-jq", filter, NULL};
    struct buffer result = {0};
    bool failed = false;
    if (!helper_run(jq_program(), argv, (struct bytes){json, strlen(json)}, &result, &failed, err))
        return false;
    *out = buffer_text(&result);
    return !failed || error_set(err, 0, "%s", result.length ? *out : "the filter failed; try --json");
}

bool jq_run(const char *json, const char *filter, const char **out, struct error *err) {
    return jq_evaluate(json, filter, out, err) || error_wrap(err, "--jq");
}

int jq_print(const struct options *options, const char *json, const char *text) {
    struct error err;
    if (options->output != OUTPUT_JSON) return print_text(text);
    if (!options->jq || jq_run(json, options->jq, &json, &err)) return print_text(json);
    log_line("error: %s", err.text);
    return STATUS_USAGE;
}
