#include "runner/run/tool/login_broker.h"

#include "base/fd.h"
#include "base/os/random.h"
#include "base/path.h"
#include "netns/login_store.h"
#include "runner/log.h"
#include "runner/run/tool/stored_login.h"

#include <sys/prctl.h>

enum { LOCK_MILLISECONDS = 60 * 1000 };

static const char *obstacle_of(const struct run *run, enum login_command command) {
    const enum network_mode mode = run->spec.network.mode;
    if (command == COMMAND_SHOW_TOKEN) return "this command is for showing you a token";
    if (run->options->host_link) return "a container's proxy brokers only keys";
    if (mode == NETWORK_DELEGATED) return "the proxy of --proxy brokers only keys";
    if (mode == NETWORK_SHARED) return "only the proxy can broker it; drop --no-proxy";
    return run->has_state || (run->options->dry_run && run->options->host_env.state)
               ? NULL
               : "the state directory cannot be used; set AASM_STATE_DIR";
}

static const char *obstacle_text(const struct login_broker *broker, const struct spec *spec) {
    return text_format("%s's login is not brokered: %s", spec->files.tool->name, broker->obstacle);
}

struct login_broker *login_broker_plan(struct run *run) {
    const struct tool *tool = run->spec.files.tool;
    struct login_spec *spec = &run->spec.network.login;
    struct login_broker *broker = NEW(struct login_broker);
    const bool names_endpoint = spec->has_other_access;
    broker->command = login_command_of(tool, &run->options->invocation.argv);
    broker->obstacle = obstacle_of(run, broker->command);
    *spec = tool->login.oauth->spec;
    spec->tool = tool->name;
    spec->sign_in_command = text_format("aasm run %s %s", tool->name, tool->login.oauth->sign_in);
    spec->is_sign_in = broker->command == COMMAND_SIGN_IN;
    spec->has_other_access = names_endpoint;
    if (broker->obstacle)
        notes_add(&run->spec.gaps, DOMAIN_CREDENTIAL, "%s", obstacle_text(broker, &run->spec));
    else
        lower_login(&run->policy, &run->spec);
    return broker;
}

static bool is_placeholder(const struct login_spec *spec, const char *value) {
    return value && login_placeholder_kind(spec, value) != TOKEN_KIND_COUNT;
}

/* Whether the tool's files hold a real token that they did not hold `before`. */
static bool has_new_token(const struct login_spec *spec, const struct login_tokens *stored,
                          const struct login_tokens *before) {
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const char *value = stored->values[kind], *earlier = before->values[kind];
        if (value && !is_placeholder(spec, value) && !(earlier && text_equal(value, earlier))) return true;
    }
    return stored->is_unbrokered && !before->is_unbrokered;
}

static bool has_any_token(const struct login_spec *spec, const struct login_tokens *stored) {
    return has_new_token(spec, stored, &(struct login_tokens){0});
}

/* The store is written first, so that a crash loses nothing; each launch hides what is left. */
static bool take_over(const struct tool_places *places, int store, const struct login_tokens *stored,
                      struct login_tokens *tokens, struct error *err) {
    const struct login_spec *spec = &places->spec->network.login;
    struct login_tokens taken = {.is_unbrokered = stored->is_unbrokered};
    bool has_token = false;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const char *value = stored->values[kind];
        taken.values[kind] = is_placeholder(spec, value) ? login_real_token(spec, tokens, value) : value;
        if (taken.values[kind] && taken.values[kind] != value) taken.id = tokens->id;
        has_token |= taken.values[kind] != NULL;
    }
    if (has_token) taken.account = stored->account;
    if (has_token && !taken.id && !(taken.id = random_hex(LOGIN_ID_DIGITS)))
        return error_set(err, errno, "getrandom");
    *tokens = taken;
    return login_store_write(store, tokens, err) && stored_login_hide(places, tokens, true, err);
}

static bool load(const struct login_broker *broker, const struct tool_places *places, int store,
                 struct login_tokens *tokens, struct error *err) {
    const char *text = login_store_read(store);
    if (!text && errno == ENOENT) {
        const struct login_tokens stored = stored_login_read(places);
        return take_over(places, store, &stored, tokens, err);
    }
    if (text ? login_tokens_parse(text, tokens, err) : error_set(err, errno, "read it"))
        return stored_login_hide(places, tokens, false, err);
    if (broker->command != COMMAND_OTHER) return login_store_write(store, tokens, err);
    return error_wrap(err, text_format("%s/" LOGIN_STORE_FILE " (to replace it, run: %s)", broker->store,
                                       places->spec->network.login.sign_in_command));
}

static void warn_of_obstacle(const struct login_broker *broker, const struct spec *spec) {
    bool has_placeholder = false;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        has_placeholder |= is_placeholder(&spec->network.login, broker->as_launched.values[kind]);
    if (has_placeholder && broker->command == COMMAND_OTHER)
        log_line("warning: %s; the stored one will not work in this run, so set a key, or give the same "
                 "options to: %s",
                 obstacle_text(broker, spec), spec->network.login.sign_in_command);
    else if (broker->command != COMMAND_OTHER || has_any_token(&spec->network.login, &broker->as_launched))
        log_line("warning: %s", obstacle_text(broker, spec));
}

bool login_broker_prepare(struct login_broker *broker, struct spec *run_spec, const struct plan *plan,
                          const struct tool_places *places, struct error *err) {
    struct login_spec *spec = &run_spec->network.login;
    struct login_tokens tokens = {0};
    broker->store = path_join(places->top.path, "tokens");
    if (!broker->obstacle && run_spec->network.bindings.count && !plan_enforces(plan, CONTROL_BROKERED))
        broker->obstacle = "this backend cannot broker it";
    if (broker->obstacle) {
        broker->as_launched = stored_login_read(places);
        warn_of_obstacle(broker, run_spec);
        return true;
    }
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0) return error_set(err, errno, "keep tokens out of core dumps");
    SCOPED_FD store = directories_make(broker->store, 0700) ? login_store_open(broker->store) : -1;
    if (store < 0) return error_set(err, errno, "create %s", broker->store);
    if (!load(broker, places, store, &tokens, err)) return false;
    spec->store = broker->store;
    broker->as_launched = stored_login_read(places);
    broker->was_unbrokered = tokens.is_unbrokered && broker->command == COMMAND_OTHER;
    if (!tokens.is_unbrokered && broker->command == COMMAND_OTHER &&
        has_any_token(spec, &broker->as_launched))
        log_line(
            "warning: ~/%s holds a token that is not brokered, which a job may have put there, so its hosts "
            "refuse it; to sign in, run: %s",
            places->tool->login.files.items[0], spec->sign_in_command);
    return true;
}

static bool read_tokens(int store, struct login_tokens *tokens, struct error *err) {
    const char *text = login_store_read(store);
    return text ? login_tokens_parse(text, tokens, err) : error_set(err, errno, "read " LOGIN_STORE_FILE);
}

/* Jobs of other runs can write the tool's files, so those count only if no sign-in can have passed the proxy.
 */
static bool finish_command(const struct login_broker *broker, const struct tool_places *places, int store,
                           struct error *err) {
    const struct login_tokens stored = stored_login_read(places);
    struct login_tokens tokens = {0};
    if (broker->command == COMMAND_SIGN_IN && !broker->obstacle) return true;
    if (broker->command != COMMAND_SIGN_OUT &&
        !has_new_token(&places->spec->network.login, &stored, &broker->as_launched))
        return true;
    SCOPED_FD lock = login_store_open_lock(store);
    if (lock < 0 || !login_store_lock(lock, LOCK_MILLISECONDS)) return error_set(err, errno, "lock it");
    if (broker->command == COMMAND_SIGN_OUT) return login_store_write(store, &tokens, err);
    /* The next launch that can broker it takes it over. */
    if (broker->obstacle)
        return unlinkat(store, LOGIN_STORE_FILE, 0) == 0 || errno == ENOENT ||
               error_set(err, errno, "remove " LOGIN_STORE_FILE);
    return read_tokens(store, &tokens, err) && take_over(places, store, &stored, &tokens, err);
}

void login_broker_settle(const struct login_broker *broker, const struct tool_places *places,
                         const struct event_sink *sink) {
    const struct login_spec *spec = &places->spec->network.login;
    struct login_tokens tokens = {0};
    struct error err;
    SCOPED_FD store = login_store_open(broker->store);
    if (store < 0) return;
    if (broker->command != COMMAND_OTHER && broker->command != COMMAND_SHOW_TOKEN &&
        !finish_command(broker, places, store, &err))
        event_emit(
            sink, (struct run_event){
                      EVENT_SHORTFALL,
                      .note = {DOMAIN_CREDENTIAL,
                               text_format("%s's login in %s could not be changed: %s; run the command again",
                                           spec->tool, broker->store, err.text)}});
    if (!broker->obstacle &&
        (broker->was_unbrokered || (read_tokens(store, &tokens, &err) && tokens.is_unbrokered)))
        event_emit(sink, (struct run_event){EVENT_SHORTFALL,
                                            .note = {DOMAIN_CREDENTIAL, login_unbrokered_text(spec)}});
}
