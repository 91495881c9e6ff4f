#include "runner/cli/jq.h"

#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/spawn.h"
#include "runner/log.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { MAX_OUTPUT_BYTES = 256 << 20 };

const char *jq_program(void) { return install_path("libexec/aasm/aasm-jq"); }

static bool run_helper(const char *filter, int input, int output, int *status) {
    struct process helper;
    struct error err;
    if (!spawn_service(jq_program(), (const char *[]){"aasm-jq", filter, NULL}, input, output, &helper,
                       &err)) {
        errno = err.errnum;
        return false;
    }
    *status = process_wait(&helper, NULL);
    return true;
}

bool jq_run(const char *json, const char *filter, const char **out, struct error *err) {
    SCOPED_FD input = memfd_create("json", MFD_CLOEXEC);
    SCOPED_FD output = memfd_create("result", MFD_CLOEXEC);
    struct buffer result = {0};
    int status = 0;
    if (input < 0 || output < 0 || !fd_write_all(input, json, strlen(json)) ||
        lseek(input, 0, SEEK_SET) < 0 || !run_helper(filter, input, output, &status) ||
        lseek(output, 0, SEEK_SET) < 0 || !fd_read_all(output, MAX_OUTPUT_BYTES, &result))
        return error_set(err, errno, "--jq: run %s", jq_program());
    *out = buffer_text(&result);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_REFUSED)
        return error_set(err, 0, "--jq: %s did not start", jq_program());
    return !status || error_set(err, 0, "--jq: %s", result.length ? *out : "the filter failed; try --json");
}

int jq_print(const struct options *options, const char *json, const char *text) {
    struct error err;
    if (options->output != OUTPUT_JSON) return print_text(text);
    if (!options->jq || jq_run(json, options->jq, &json, &err)) return print_text(json);
    log_line("error: %s", err.text);
    return STATUS_USAGE;
}
