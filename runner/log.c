#include "runner/log.h"

#include "base/fd.h"

#include <stdio.h>

static const char *(*rewording)(const char *text);

void log_reword_with(const char *(*reword)(const char *text)) { rewording = reword; }

static void write_line(const char *prefix, const char *text) {
    const char *line = text_format("%s%s\n", prefix, text_printable(rewording ? rewording(text) : text));
    fputs(line, stderr);
}

void log_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    write_line("aasm: ", text_vformat(format, args));
    va_end(args);
}

void log_diagnostics(const struct diagnostics *found) {
    EACH (warning, &found->warnings) write_line("warning: ", *warning);
    EACH (error, &found->gateway_errors) write_line("warning: ", *error);
    EACH (error, &found->errors) write_line("error: ", *error);
    if (found->error_count > found->errors.count)
        write_line("error: ", "there are more errors; fix these first");
}

int print_text(const char *text) {
    if (fd_write_all(STDOUT_FILENO, text, strlen(text))) return 0;
    log_line("error: cannot write the output: %s", strerror(errno));
    return STATUS_INVALID;
}
