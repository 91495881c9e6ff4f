#include "runner/report/overview.h"

#include "base/os/path_search.h"

static void add_plan(struct screen *screen, const struct report *report, const struct host_env *host_env) {
    const struct spec *spec = report->spec;
    struct overview overview = {host_env_project(host_env),
                                host_env->real_home,
                                .descriptors = report->descriptors,
                                .asks = spec->network.asks,
                                .shortfalls = report_reasons(report),
                                .limitations = report->selection.chosen->capabilities.limitations};
    EACH (planned, &report->plan.controls) {
        struct overview_control *control = &overview.controls[planned->requirement->control];
        if (control->state != OVERVIEW_FALLS_SHORT)
            control->state = planned->reason ? OVERVIEW_FALLS_SHORT : OVERVIEW_HOLDS;
        EACH (selector, &planned->requirement->selectors) PUSH(&control->selectors, *selector);
    }
    /* A tool form has undo without requiring it. */
    if (spec->files.recording.project && spec->files.recording.state &&
        report->selection.chosen->capabilities.controls[CONTROL_UNDO].support != SUPPORT_NONE)
        overview.controls[CONTROL_UNDO].state = OVERVIEW_HOLDS;
    EACH (name, &spec->delegated)
        if (!strings_contain(&spec->brokered, *name)) PUSH(&overview.variables, *name);
    EACH (grant, &spec->files.read)
        if (grant->implicit && !path_within(grant->text, overview.project))
            PUSH(&overview.derived, grant->text);
    overview.stores = spec_opened_stores(&spec->files);
    overview.unprotected = spec_unprotected(&spec->files);
    EACH (gap, &spec->gaps) PUSH(&overview.ignored, gap->text);
    EACH (key, &spec->unmapped) PUSH(&overview.ignored, *key);
    strings sources = {0};
    EACH (source, &report->sources) PUSH(&sources, overview_from_home(&overview, *source));
    screen_add(screen, STYLE_PLAIN,
               text_format("Project %s, under %s, on %s.", overview_from_home(&overview, overview.project),
                           strings_join(&sources, ", "), report->selection.chosen->backend->id));
    const char *program = spec->invocation.argv.count ? spec->invocation.argv.items[0] : "/";
    if (!strchr(program, '/') && !path_search(host_env_getenv(host_env, "PATH"), ".", program))
        screen_add(screen, STYLE_YELLOW, text_format("But there is no %s on your PATH.", program));
    screen_add(screen, STYLE_PLAIN, "");
    overview_add(screen, &overview, 2);
}

const char *overview_of_plan(struct screen screen, const struct report *report,
                             const struct host_env *host_env) {
    const strings *argv = &report->spec->invocation.argv, reasons = report_reasons(report);
    const char *program = argv->count ? path_name(argv->items[0]) : "the program";
    switch (report_posture(report)) {
    case LAUNCH_REFUSED:
        screen_add(&screen, STYLE_RED, "aasm would refuse this run, and start nothing.");
        /* They have been logged there already. */
        if (!isatty(STDERR_FILENO))
            EACH (reason, &reasons) screen_add_row(&screen, STYLE_PLAIN, "-", 3, STYLE_PLAIN, *reason);
        break;
    case LAUNCH_NO_BOUNDARY:
        screen_add(&screen, STYLE_RED,
                   text_format("%s would run with no sandbox. It could read, write and reach all that you "
                               "can, and would get your whole environment.",
                               program));
        break;
    case LAUNCH_DEGRADED:
        screen_add(&screen, STYLE_YELLOW,
                   text_format("%s would run, but this host cannot enforce all of the policy.", program));
        add_plan(&screen, report, host_env);
        break;
    case LAUNCH_READY:
        screen_add(&screen, STYLE_GREEN,
                   text_format("%s would run, and this host can enforce the whole policy.", program));
        add_plan(&screen, report, host_env);
        break;
    }
    screen_add(&screen, STYLE_PLAIN, "");
    screen_add(&screen, STYLE_DIM,
               "Add --output text for the full report; aasm policy show lists every rule.");
    return buffer_text(&screen.text);
}
