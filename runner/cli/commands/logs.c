/* aasm logs */
#include "base/fd.h"
#include "base/format/json_read.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/running_run.h"
#include "runner/cli/jq.h"
#include "runner/log.h"
#include "runner/receipts/chosen_run.h"
#include "runner/receipts/store.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <time.h>

enum { FOLLOW_MILLISECONDS = 50 };

static const char usage[] = "Prints the events of a run from its start, also while it is going on.\n"
                            "\n"
                            "Usage: aasm logs [RUN_ID] [OPTIONS]\n"
                            "\n"
                            "With no RUN_ID, aasm takes this project's latest run. With --json it prints "
                            "every line of the event log, and --jq filters each line.\n";

struct log_reader {
    const struct options *options;
    int file;
    off_t offset;
    bool has_started;
};

static const char *clock_of(struct json_object *event) {
    const time_t seconds = json_object_get_int64(json_at(event, "ts_ms")) / 1000;
    struct tm local;
    char text[sizeof "00:00:00"] = "--:--:--";
    if (seconds && localtime_r(&seconds, &local)) strftime(text, sizeof text, "%T", &local);
    return text_format("%s", text);
}

/* The proxy's details are whole sentences. */
static const char *line_of(struct json_object *event) {
    const char *type = json_text_at(event, "type"), *action = json_text_at(event, "action"),
               *target = json_text_at(event, "target"), *detail = json_text_at(event, "detail"),
               *flag = json_text_at(event, "flag");
    const uintmax_t count = json_object_get_uint64(json_at(event, "count"));
    struct buffer line = {0};
    buffer_printf(&line, "%s %-8s", clock_of(event), type ? type : "");
    if (target && !(detail && json_is(event, "source", "proxy")))
        buffer_printf(&line, " %s%s%s%s", action ? action : "", action ? " " : "", target, detail ? ":" : "");
    if (detail) buffer_printf(&line, " %s", detail);
    if (json_at(event, "withheld")) buffer_printf(&line, " (withheld, since it looks like a credential)");
    if (json_is(event, "type", "usage") || json_is(event, "type", "lost"))
        buffer_printf(&line, ": %ju", count);
    else if (json_at(event, "repeats"))
        buffer_printf(&line, " (%ju more)", count);
    if (flag) buffer_printf(&line, "; to allow it: %s", flag);
    return text_printable(line.data);
}

static int print_lines(struct log_reader *reader, const strings *lines) {
    struct options options = *reader->options;
    struct buffer text = {0};
    if (options.jq) options.jq = text_format(".[] | (%s\n)", options.jq);
    if (options.jq) return jq_print(&options, text_format("[%s]", strings_join(lines, ",")), "");
    if (options.output == OUTPUT_JSON) return print_text(text_format("%s\n", strings_join(lines, "\n")));
    EACH (line, lines) {
        struct json_object *event = json_parse(*line, strlen(*line), &(struct error){0});
        /* What comes before the start is the plan. 0.1.0 logs no start. */
        reader->has_started |=
            json_is(event, "type", "start") || (json_at(event, "type") && !json_at(event, "ts_ms"));
        if (reader->has_started && json_at(event, "type")) buffer_printf(&text, "%s\n", line_of(event));
        json_object_put(event);
    }
    return print_text(buffer_text(&text));
}

/* A line that is still being written is left for the next time. */
static int print_new(struct log_reader *reader) {
    ARENA_SCOPE;
    struct buffer added = {0};
    if (lseek(reader->file, reader->offset, SEEK_SET) < 0 ||
        !fd_read_all(reader->file, MAX_EVENT_LOG_BYTES, &added)) {
        log_line("error: cannot read the event log: %s", strerror(errno));
        return STATUS_INVALID;
    }
    const char *end = added.length ? memrchr(added.data, '\n', added.length) : NULL;
    if (!end) return 0;
    reader->offset += end + 1 - added.data;
    const strings lines = text_split(text_slice(added.data, (size_t)(end - added.data)), '\n');
    return print_lines(reader, &lines);
}

/* The log gets another name when its run ends. */
static int open_log(const struct options *options, const char *run_id, struct error *err) {
    for (int attempt = 0; attempt < 2; attempt++) {
        struct verification run;
        if (!chosen_run_open(&options->host_env, run_id, true, &run, err)) return -1;
        const char *path = text_format("%s" EVENT_LOG_SUFFIX, run.stem);
        int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (file >= 0) return file;
        error_set(err, errno, "read %s", path);
    }
    return -1;
}

int command_logs(char **arguments) {
    struct options options = options_defaults();
    strings ids = {0};
    struct error err;
    if (!options_parse_among_words(&options, FOR_DATA | FOR_LOGS, arguments, &ids)) return STATUS_USAGE;
    if (options.help) return help_print(usage, FOR_DATA | FOR_LOGS, "");
    if (ids.count > 1) {
        log_line("error: aasm logs takes one RUN_ID, but got \"%s\" too", ids.items[1]);
        return STATUS_USAGE;
    }
    SCOPED_FD file = open_log(&options, ids.count ? ids.items[0] : NULL, &err);
    struct log_reader reader = {&options, .file = file};
    if (file < 0) return running_run_fail(&err);
    for (;;) {
        bool is_last = !options.follow || flock(file, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK;
        int status = print_new(&reader);
        /* With no events asked for, poll reports only that the reader of our output has gone. */
        if (status || is_last || poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, FOLLOW_MILLISECONDS) > 0)
            return status;
    }
}
