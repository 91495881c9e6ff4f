/* aasm-oci in front of runc or crun: it reads just enough of a command line to find what starts a process. */
#include "base/fd.h"
#include "base/os/install.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "oci/commands.h"
#include "oci/container_policy.h"
#include "oci/monitor/monitor.h"
#include "oci/paths.h"
#include "oci/runtime/config.h"
#include "oci/runtime/early_signal.h"
#include "oci/runtime/foreground.h"
#include "runner/log.h"
#include "runner/receipts/latest.h"

#include <fcntl.h>
#include <signal.h>

/* The options of both runtimes that take the next word. */
static const char *const global_valued[] = {"log",  "log-format", "log-level",      "root",
                                            "criu", "rootless",   "cgroup-manager", NULL};
static const char *const create_valued[] = {
    "bundle", "b", "config", "f", "console-socket", "pid-file", "pidfd-socket", "preserve-fds", NULL};
static const char *const exec_valued[] = {"console-socket",
                                          "pidfd-socket",
                                          "cwd",
                                          "env",
                                          "e",
                                          "user",
                                          "u",
                                          "additional-gids",
                                          "g",
                                          "process",
                                          "p",
                                          "pid-file",
                                          "process-label",
                                          "apparmor",
                                          "cap",
                                          "c",
                                          "preserve-fds",
                                          "cgroup",
                                          NULL};
/* The options that take no value. An unknown option might take one, which would hide where the command is. */
static const char *const switches[] = {"debug",
                                       "systemd-cgroup",
                                       "help",
                                       "h",
                                       "version",
                                       "v",
                                       "V",
                                       "usage",
                                       "?",
                                       "detach",
                                       "d",
                                       "keep",
                                       "no-subreaper",
                                       "no-pivot",
                                       "no-new-keyring",
                                       "tty",
                                       "t",
                                       "no-new-privs",
                                       "ignore-paused",
                                       NULL};
static const char *const start_commands[] = {"create", "run", "exec", NULL};

struct line {
    strings *words;
    size_t at;
    const char *root, *log, *log_format, *bundle, *config, *process;
    const char *unknown, *ambiguous; /* options */
    const char *id;                  /* of the container to create or run */
    bool help, runs, detaches;
};

static void keep_value(struct line *line, const char *name, const char *value) {
    const struct {
        const char *name, *letter, **field;
    } kept[] = {
        {"root", "", &line->root},      {"log", "", &line->log},        {"log-format", "", &line->log_format},
        {"bundle", "b", &line->bundle}, {"config", "f", &line->config}, {"process", "p", &line->process}};
    for (size_t i = 0; i < COUNT(kept); i++)
        if (text_equal(name, kept[i].name) || (*name && text_equal(name, kept[i].letter)))
            *kept[i].field = value;
}

/* Whether crun could find another config or command than we do. It accepts a prefix of a long option, and
 * reads a word with one dash as short options, of which the last can have its value attached. */
static bool is_ambiguous(const char *word, const char *name, bool valued) {
    char letter = name[strspn(name, "dt")];
    if (word[1] != '-')
        return strlen(word) > 2 && ((valued && !strchr(word, '=')) || (letter && strchr("bfp", letter)));
    return !valued && *name &&
           (text_after("bundle", name) || text_after("config", name) || text_after("process", name));
}

/* Stops at the first word that is no option. */
static void read_options(struct line *line, const char *const *valued) {
    const strings *words = line->words;
    while (line->at < words->count && *words->items[line->at] == '-') {
        const char *word = words->items[line->at++], *start = word + strspn(word, "-"),
                   *equals = strchrnul(start, '='), *name = text_slice(start, (size_t)(equals - start));
        if (text_equal(word, "--")) return;
        /* --help=false turns help off, and a later --help overrides an earlier one. */
        if (text_equal(name, "help") || text_equal(name, "h")) line->help = !*equals;
        if (*equals && (text_equal(name, "help") || text_equal(name, "h"))) line->unknown = word;
        line->detaches |= text_equal(word, "--detach") || text_equal(word, "-d");
        if (words_find(valued, name) >= 0)
            keep_value(line, name,
                       *equals                   ? equals + 1
                       : line->at < words->count ? words->items[line->at++]
                                                 : "");
        else if (!*equals && words_find(switches, name) < 0)
            line->unknown = word;
        if (valued != global_valued && is_ambiguous(word, name, words_find(valued, name) >= 0))
            line->ambiguous = word;
    }
}

static strings with_word(const strings *words, size_t index, const char *added) {
    strings all = {0};
    for (size_t i = 0; i < words->count; i++) {
        if (i == index) PUSH(&all, added);
        PUSH(&all, words->items[i]);
    }
    return all;
}

static bool rewrite_bundle(const struct settings *settings, const struct line *line,
                           struct diagnostics *found, struct error *err) {
    struct container_policy policy;
    const char *bundle = path_join(settings->host_env.cwd, line->bundle ? line->bundle : "."),
               *path = path_join(bundle, "config.json");
    if (line->config) return error_set(err, 0, "--config is not supported; name the file config.json");
    struct json_object *config = config_read(path, err);
    if (!config) return false;
    /* Anyone can write that annotation, except in the containers that containerd keeps for Kubernetes. */
    if (config_is_pod_holder(config) && line->root && text_equal(path_name(line->root), "k8s.io"))
        return true;
    if (!settings_prepare(settings, err)) return false;
    const struct host_env in_bundle = monitor_in_bundle(settings, bundle);
    if (!latest_note_launch(&in_bundle, NULL, err)) return false;
    if (!container_policy_load(config, settings, &policy, found)) return true;
    if (!config_rewrite(config, settings, policy.effective, err)) return error_wrap(err, path);
    return config_write(path, config, err);
}

static bool rewrite_exec(const struct settings *settings, struct line *line, struct error *err) {
    if (line->process) {
        const char *path = path_join(settings->host_env.cwd, line->process);
        struct json_object *process = config_read(path, err);
        if (!process) return false;
        if (!config_enter(process, err)) return error_wrap(err, path);
        return config_write(path, process, err);
    }
    strings *words = line->words;
    size_t command = line->at + 1;
    if (command < words->count && text_equal(words->items[command], "--")) command++;
    if (command >= words->count) return error_set(err, 0, "exec needs a container and a command");
    if (*words->items[command] == '-')
        return error_set(err, 0, "put %s before the container's name", words->items[command]);
    *words = with_word(words, command, ENTER_WORD);
    *words = with_word(words, command, INSIDE_PROGRAM);
    return true;
}

static bool may_start_a_process(const strings *words) {
    for (const char *const *command = start_commands; *command; command++)
        if (strings_contain(words, *command)) return true;
    return false;
}

/* kill [OPTIONS] ID [SIGNAL] */
static void note_kill(const struct settings *settings, const struct line *line) {
    strings operands = {0};
    for (size_t i = line->at; i < line->words->count; i++)
        if (*line->words->items[i] != '-') PUSH(&operands, line->words->items[i]);
    if (operands.count)
        early_signal_note(settings, operands.items[0],
                          operands.count > 1 ? early_signal_named(operands.items[1]) : SIGTERM);
}

static bool rewrite(struct settings *settings, struct line *line, struct diagnostics *found,
                    struct error *err) {
    read_options(line, global_valued);
    const char *command = line->at < line->words->count ? line->words->items[line->at++] : "";
    bool exec = text_equal(command, "exec"), starts = words_find(start_commands, command) >= 0;
    if (text_equal(command, "restore"))
        return error_set(err, 0, "a checkpoint cannot be restored under aasm; start the container afresh");
    if (starts) read_options(line, exec ? exec_valued : create_valued);
    /* Options can follow the container's name. */
    for (; starts && !exec && line->at < line->words->count; read_options(line, create_valued))
        line->id = line->words->items[line->at++];
    line->runs = text_equal(command, "run");
    settings->runtime_root = line->root && *line->root ? line->root : NULL;
    if (line->id) early_signal_take(settings, line->id);
    if (text_equal(command, "kill")) note_kill(settings, line);
    if (line->ambiguous)
        return error_set(err, 0,
                         "runc and crun read %s differently; spell the option out, as in --bundle=DIR",
                         line->ambiguous);
    if (line->unknown && may_start_a_process(line->words))
        return error_set(err, 0,
                         "aasm-oci does not know whether %s takes a value; write it as %s=VALUE, or %s=true",
                         line->unknown, line->unknown, line->unknown);
    return !starts || line->help ||
           (exec ? rewrite_exec(settings, line, err) : rewrite_bundle(settings, line, found, err));
}

static const char *find_runtime(const struct settings *settings) {
    const char *search = host_env_getenv(&settings->host_env, "PATH");
    if (settings->runtime && strchr(settings->runtime, '/')) return settings->runtime;
    strings names = text_split(settings->runtime ? settings->runtime : "runc/crun", '/');
    search = text_format("%s:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", search ? search : "");
    EACH (name, &names) {
        strings files = path_search_files(search, NULL, *name);
        /* We may be installed under the runtime's name ourselves. */
        EACH (file, &files)
            if (path_is_program(*file) && !text_equal(resolve_path(*file).path, install_executable()))
                return *file;
    }
    return NULL;
}

/* containerd and podman take the reason from the runtime's log. */
static int refuse(const struct line *line, const struct diagnostics *found) {
    struct json_object *entry = json_keep(json_object_new_object());
    const char *reason = text_format("aasm-oci: %s", strings_join(&found->errors, "; "));
    log_diagnostics(found);
    json_set(entry, "level", json_new_text("error"));
    json_set(entry, "msg", json_new_text(reason));
    bool as_json = line->log_format && text_equal(line->log_format, "json");
    const char *text =
        text_format("%s\n", as_json ? json_format(entry, JSON_COMPACT) : text_printable(reason));
    SCOPED_FD log = line->log ? open(line->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644) : -1;
    if (log >= 0 && !fd_write_all(log, text, strlen(text)))
        log_line("warning: cannot write to %s", line->log);
    return STATUS_INVALID;
}

int oci_runtime(struct settings *settings, strings *words) {
    struct line line = {.words = words};
    struct diagnostics found = {0};
    struct error err;
    const char *runtime = find_runtime(settings);
    if (!rewrite(settings, &line, &found, &err)) diagnose_error(&found, NULL, "%s", err.text);
    if (!runtime)
        diagnose_error(&found, NULL,
                       "%s is not on PATH; install it, or name the runtime with --aasm-runtime=PROGRAM",
                       settings->runtime ? settings->runtime : "runc or crun");
    if (!runtime || found.error_count) return refuse(&line, &found);
    strings argv = {0};
    PUSH(&argv, runtime);
    EACH (word, words) PUSH(&argv, *word);
    PUSH(&argv, NULL);
    if (line.runs && line.id && !line.detaches) {
        int status = foreground_run(settings, line.id, (char *const *)argv.items, &err);
        if (status >= 0) return status;
        diagnose_error(&found, NULL, "%s", err.text);
        return refuse(&line, &found);
    }
    execv(runtime, (char *const *)argv.items);
    diagnose_error(&found, NULL, "cannot run %s: %s", runtime, strerror(errno));
    return refuse(&line, &found);
}
