#include "runner/cli/jq.h"

#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/spawn.h"
#include "runner/log.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { MAX_OUTPUT_BYTES = 256 << 20 };

const char *jq_program(void) { return install_path("libexec/aasm/aasm-jq"); }

static bool cannot_run(int errnum, struct error *err) {
    return error_set(err, errnum, "run %s", jq_program());
}

/* A memfd that holds `text`, positioned at its start; or -1. */
static int open_text(const char *text) {
    SCOPED_FD fd = memfd_create("json", MFD_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, text, strlen(text))) return -1;
    return lseek(fd, 0, SEEK_SET) < 0 ? -1 : fd_take(&fd);
}

bool jq_evaluate(const char *json, const char *filter, const char **out, struct error *err) {
    const char *const argv[] = {"aasm-jq", filter, NULL};
    struct buffer result = {0};
    struct process helper;
    SCOPED_FD input = open_text(json);
    if (input < 0) return cannot_run(errno, err);
    SCOPED_FD output = memfd_create("result", MFD_CLOEXEC);
    if (output < 0) return cannot_run(errno, err);
    if (!spawn_service(jq_program(), argv, input, output, &helper, err)) return cannot_run(err->errnum, err);
    int status = process_wait(&helper, NULL);
    if (lseek(output, 0, SEEK_SET) < 0 || !fd_read_all(output, MAX_OUTPUT_BYTES, &result))
        return cannot_run(errno, err);
    *out = buffer_text(&result);
    if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_REFUSED)
        return error_set(err, 0, "%s did not start", jq_program());
    return !status || error_set(err, 0, "%s", result.length ? *out : "the filter failed; try --json");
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
