/* aasm allow | revoke | publish */
#include "base/fd.h"
#include "policy/parse/values.h"
#include "runner/cli/commands/commands.h"
#include "runner/cli/commands/help.h"
#include "runner/cli/commands/running_run.h"
#include "runner/live/network.h"
#include "runner/live/saved_hosts.h"
#include "runner/log.h"
#include "runner/state.h"

struct change {
    struct options options;
    struct rule rule;
    struct running run; /* with no id if the project has none going on */
};

struct verb {
    const char *name, *subject, *help;
    unsigned audience;
    enum list_id list;
    bool (*make)(struct change *change, struct error *err);
};

static bool tell_run(const struct change *change, enum control_kind kind, struct error *err) {
    struct control_request request = {
        .kind = kind, change->rule.text, (uint32_t)change->options.duration.value};
    const char *note = "";
    SCOPED_FD connection = control_ask(change->options.host_env.state, &change->run, &request, &note, err);
    if (connection >= 0 && *note) log_line("warning: %s", note);
    return connection >= 0;
}

static bool say(const char *text) { return print_text(text_format("%s\n", text_printable(text))), true; }

static bool allow(struct change *change, struct error *err) {
    const struct options *options = &change->options;
    const char *host = change->rule.text;
    if (!change->run.id && !options->save)
        return error_set(err, 0, "no run is going on in %s; add --save to allow it in later ones",
                         change->run.project);
    if (change->run.id && !tell_run(change, CONTROL_ALLOW, err)) return false;
    if (change->run.id)
        say(text_format(
            "Run %.8s can now reach %s%s.", change->run.id, host,
            options->duration.given ? text_format(", for %ju s", (uintmax_t)options->duration.value) : ""));
    if (!options->save) return true;
    if (!state_prepare(&options->host_env))
        return error_set(err, 0, "%s cannot be used; set AASM_STATE_DIR to a directory of your own",
                         options->host_env.state);
    return saved_hosts_add(options->host_env.state, change->run.project, change->rule.host, err) &&
           say(text_format("Saved %s for later runs in %s.", host, change->run.project));
}

/* The saved host goes even if the run does not answer. */
static bool revoke_host(struct change *change, struct error *err) {
    strings removed = {0}, left = {0};
    const char *host = change->rule.text;
    if (!saved_hosts_remove(change->options.host_env.state, change->run.project, change->rule.host, &removed,
                            &left, err))
        return false;
    EACH (saved, &removed) say(text_format("%s is no longer saved for %s.", *saved, change->run.project));
    EACH (saved, &left)
        log_line("warning: later runs still have the saved %s; to forget it: aasm revoke %s", *saved,
                 text_for_shell(*saved));
    if (!change->run.id)
        return removed.count || error_set(err, 0, "no run is going on in %s, and %s is not saved for it",
                                          change->run.project, host);
    if (!tell_run(change, CONTROL_REVOKE, err))
        return removed.count && text_after(err->text, NOT_ON_ALLOWLIST);
    return say(text_format("Run %.8s can no longer reach %s.", change->run.id, host));
}

static bool publish(struct change *change, struct error *err) {
    const char *ports = change->rule.text, *colon = strchr(ports, ':');
    if (!change->run.id)
        return error_set(err, 0, "no run is going on in %s; aasm run takes --publish", change->run.project);
    return tell_run(change, CONTROL_PUBLISH_PORT, err) &&
           say(text_format("Port %s of run %.8s is now at localhost:%.*s.", colon + 1, change->run.id,
                           (int)(colon - ports), ports));
}

static const char *check_options(const struct options *options) {
    if (options->duration.given && (!options->duration.value || options->duration.value > UINT32_MAX))
        return "--for: give a time, such as 90s or 10m";
    return options->duration.given && options->save ? "--for and --save contradict each other; drop one"
                                                    : NULL;
}

/* Nothing is changed unless every word can be read. */
static bool read_words(const struct verb *verb, const struct options *options, const strings *words,
                       rules *out) {
    const char *problem =
        words->count ? check_options(options) : text_format("write: aasm %s %s", verb->name, verb->subject);
    EACH (word, words) {
        struct rule rule = {0};
        const char *fault = problem ? NULL : value_parse_entry(verb->list, *word, &rule);
        if (fault) problem = text_format("%s: %s", *word, fault);
        PUSH(out, rule);
    }
    if (problem) log_line("error: %s", problem);
    return !problem;
}

static int run_verb(const struct verb *verb, char **arguments) {
    struct change change = {.options = options_defaults()};
    struct options *options = &change.options;
    strings words = {0};
    rules subjects = {0};
    struct error err;
    int status = 0;
    if (!options_parse_among_words(options, verb->audience, arguments, &words)) return STATUS_USAGE;
    if (options->help)
        return help_print(
            text_format("%s\n\nUsage: aasm %s [OPTIONS] %s...\n", verb->help, verb->name, verb->subject),
            verb->audience, "");
    if (!read_words(verb, options, &words, &subjects)) return STATUS_USAGE;
    if (!running_run_find(&options->host_env, options->run_id, &change.run, &err)) {
        if (err.errnum != ESRCH) return running_run_fail(&err);
        change.run = (struct running){.project = state_project(&options->host_env)};
    }
    EACH (subject, &subjects) {
        change.rule = *subject;
        if (!verb->make(&change, &err)) status = running_run_fail(&err);
    }
    return status;
}

int command_allow(char **arguments) {
    static const struct verb verb = {
        "allow",
        "HOST[:PORT]",
        "Lets this project's run reach a server from now on, as --allow-host would have.",
        FOR_LIVE | FOR_ALLOW,
        LIST_HOSTS,
        allow};
    return run_verb(&verb, arguments);
}

int command_revoke(char **arguments) {
    static const struct verb verb = {"revoke",
                                     "HOST[:PORT]",
                                     "Stops this project's run from reaching a server, and cuts its "
                                     "connections there. If the server was saved, aasm forgets it.",
                                     FOR_LIVE,
                                     LIST_HOSTS,
                                     revoke_host};
    return run_verb(&verb, arguments);
}

int command_publish(char **arguments) {
    static const struct verb verb = {
        "publish",
        "[HOSTPORT:]PORT",
        "Serves a port of this project's run on the host's loopback from now on, as --publish would have.",
        FOR_LIVE,
        LIST_PUBLISH,
        publish};
    return run_verb(&verb, arguments);
}
