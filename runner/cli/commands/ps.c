/* aasm ps */
#include "base/format/json_write.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/running_run.h"
#include "runner/cli/jq.h"
#include "runner/log.h"

#include <time.h>

enum { MAX_PROJECT_COLUMN = 40, SHOWN_COMMAND_BYTES = 60, MINUTE = 60, HOUR = 3600, DAY = 86400 };

static const char usage[] = "Lists your runs that are going on, latest first.\n"
                            "\n"
                            "Usage: aasm ps [OPTIONS]\n";

static const char *age_of(const struct running *run) {
    const int64_t since = time(NULL) - (int64_t)(run->started_ms / 1000), seconds = since > 0 ? since : 0;
    const int unit = seconds < 2L * MINUTE ? 1
                     : seconds < 2L * HOUR ? MINUTE
                     : seconds < 2L * DAY  ? HOUR
                                           : DAY;
    return text_format("%jd%s", (intmax_t)(seconds / unit),
                       unit == 1        ? "s"
                       : unit == MINUTE ? "m"
                       : unit == HOUR   ? "h"
                                        : "d");
}

static const char *project_of(const struct host_env *host_env, const struct running *run) {
    const char *home = host_env->real_home;
    return text_printable(home && home[1] && path_within(run->project, home)
                              ? text_format("~%s", run->project + strlen(home))
                              : run->project);
}

static const char *status_of(const struct running *run) {
    return running_is_stopped(run) ? "stopped" : "running";
}

static const char *as_table(const struct host_env *host_env, const running_list *all) {
    static const char row[] = "%-8.8s  %-4s  %-7s  %-11s  %-*s  %s%s\n";
    struct buffer out = {0};
    int width = (int)strlen("PROJECT");
    EACH (run, all) {
        int length = (int)strnlen(project_of(host_env, run), MAX_PROJECT_COLUMN);
        if (length > width) width = length;
    }
    buffer_printf(&out, row, "RUN ID", "AGE", "STATUS", "BACKEND", width, "PROJECT", "COMMAND", "");
    EACH (run, all) {
        size_t shown = text_utf8_span(text_format("%.*s", SHOWN_COMMAND_BYTES, run->command));
        buffer_printf(&out, row, run->id, age_of(run), status_of(run), text_printable(run->backend), width,
                      project_of(host_env, run), text_printable(text_slice(run->command, shown)),
                      run->command[shown] ? "..." : "");
    }
    return out.data;
}

static const char *as_json(const running_list *all) {
    struct json_object *list = json_object_new_array();
    EACH (run, all) {
        struct json_object *json = json_append(list, json_object_new_object());
        json_set(json, "run_id", json_new_text(run->id));
        json_set(json, "started_ms", json_object_new_uint64(run->started_ms));
        json_set(json, "status", json_new_text(status_of(run)));
        json_set(json, "backend", json_new_text(run->backend));
        json_set(json, "pid", json_object_new_uint64(run->pid));
        json_set(json, "project", json_new_text(run->project));
        json_set(json, "command", json_new_text(run->command));
    }
    return json_finish(list);
}

int command_ps(char **arguments) {
    struct options options = options_defaults();
    if (!options_parse(&options, FOR_DATA, &arguments)) return STATUS_USAGE;
    if (options.help) return help_print(usage, FOR_DATA, "");
    if (*arguments) {
        log_line("error: aasm ps takes no \"%s\"; it lists every run that is going on", *arguments);
        return STATUS_USAGE;
    }
    const running_list all =
        options.host_env.state ? running_list_all(options.host_env.state) : (running_list){0};
    return options.output == OUTPUT_JSON ? jq_print(&options, as_json(&all), "")
                                         : print_text(as_table(&options.host_env, &all));
}
