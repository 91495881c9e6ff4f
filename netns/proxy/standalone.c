/* The proxy as a service of its own, for clients that are told to use it. */
#include "base/fd.h"
#include "base/format/json_write.h"
#include "base/number.h"
#include "base/screen.h"
#include "base/version.h"
#include "netns/addresses.h"
#include "netns/broker_discovery.h"
#include "netns/proxy/accept/users.h"
#include "netns/proxy/confine.h"
#include "netns/proxy/dial/host_files.h"
#include "netns/proxy/kept_state.h"
#include "netns/proxy/listener.h"
#include "netns/proxy/modes.h"
#include "netns/proxy/rotation.h"
#include "netns/proxy_client.h"
#include "netns/sockets.h"
#include "policy/compose/compose.h"
#include "policy/lower/credentials.h"

#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static const char usage[] =
    "Serves CONNECT and plain HTTP proxy requests under a policy's network and credential rules, until "
    "SIGTERM or SIGINT. Each decision is a line of JSON on stdout. \"aasm run\" starts a proxy of its own, "
    "and needs none of this.\n"
    "\n"
    "Usage:\n"
    "  aa-proxy --policy FILE|DIR [OPTIONS]\n"
    "  aa-proxy --probe [--listen [ADDR:]PORT]\n"
    "\n"
    "Options:\n"
    "  --policy FILE|DIR\tthe policy; repeats form a cascade, which the system policy joins\n"
    "  --listen [ADDR:]PORT\twhere to listen (default 127.0.0.1:8899); port 0 is any free one\n"
    "  --allow-user USER|any\talso serve this name or uid; on loopback, only the proxy's own user is served\n"
    "  --keep-state\tkeep the placeholders and the CA in $AASM_STATE_DIR, so that jobs survive a restart\n"
    "  --probe\texit 0 if an aa-proxy answers there\n"
    "  --version\tprint the version\n"
    "  --help\tprint this help\n"
    "\n"
    "For more, read man aa-proxy.\n";

struct arguments {
    strings policies;
    struct endpoint listen;
    const char *print; /* instead of serving */
    bool probe, any_user, keep_state;
    struct served_users users;
};

static void log_line(const char *label, const char *text) {
    fprintf(stderr, "aa-proxy: %s%s\n", label, text_printable(text));
}

static bool parse_listen(const char *text, struct endpoint *out) {
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (!number_parse(colon ? colon + 1 : text, UINT16_MAX, &port)) return false;
    *out = (struct endpoint){.address = socket_loopback(AF_INET)};
    bool local = !colon || text_after(text, "localhost:") == colon + 1;
    if (!local && (!endpoint_parse(text, (size_t)(colon - text), 0, out) || *out->name || out->port))
        return false;
    out->port = (uint16_t)port;
    return true;
}

static bool parse_user(const char *text, struct arguments *out) {
    uint64_t id = 0;
    if (text_equal(text, "any")) return out->any_user = true;
    if (!number_parse(text, UINT32_MAX - 1, &id)) {
        const struct passwd *account = getpwnam(text);
        if (!account) return false;
        id = account->pw_uid;
    }
    PUSH(&out->users.ids, (uid_t)id);
    return true;
}

static const char *parse_arguments(char **words, struct arguments *out) {
    while (*words && !out->print) {
        const char *word = *words++, *equals = strchrnul(word, '='),
                   *name = text_slice(word, (size_t)(equals - word));
        bool policy = text_equal(name, "--policy"), listen = text_equal(name, "--listen"),
             user = text_equal(name, "--allow-user");
        if (text_equal(word, "--help") || text_equal(word, "-h"))
            out->print = screen_help(STDOUT_FILENO, usage);
        if (text_equal(word, "--version")) out->print = version_line("aa-proxy");
        if (out->print) break;
        out->probe |= text_equal(word, "--probe");
        out->keep_state |= text_equal(word, "--keep-state");
        if (text_equal(word, "--probe") || text_equal(word, "--keep-state")) continue;
        if (!policy && !listen && !user)
            return text_format("unknown argument %s; --help lists them all", name);
        const char *value = *equals ? equals + 1 : *words ? *words++ : "";
        if (!*value) return text_format("%s needs a value", name);
        if (policy) PUSH(&out->policies, value);
        if (user && !parse_user(value, out))
            return text_format("--allow-user %s: there is no such user; give a name, a uid, or any", value);
        if (listen && !parse_listen(value, &out->listen))
            return text_format("--listen %s: write an address and a port, as in 127.0.0.1:8899 or [::1]:8899",
                               value);
    }
    if (out->keep_state && !out->listen.port && !out->print)
        return "--keep-state needs the same port at each start; name one with --listen";
    return out->print || out->probe || out->policies.count ? NULL : "no policy was given; pass --policy FILE";
}

/* Call it before any secret is read, since a secret in a pipe can be read only once. Returns only on
 * failure. */
static void exec_tls_proxy(char **words, struct diagnostics *found) {
    strings argv = {0};
    PUSH(&argv, "aa-proxy");
    while (*words) PUSH(&argv, *words++);
    PUSH(&argv, NULL);
    execv(proxy_client_proxy_path(true), (char *const *)argv.items);
    diagnose_error(found, NULL,
                   "brokered secrets and request rules need %s: %s; install aasm whole, with make install",
                   proxy_client_proxy_path(true), strerror(errno));
}

/* NULL unless it is wanted, and there is something to keep. */
static const char *open_kept_state(const struct proxy *proxy, const struct arguments *arguments,
                                   const struct host_env *host_env, struct diagnostics *found) {
    struct error err;
    if (!arguments->keep_state || !proxy->intercept || found->error_count) return NULL;
    const char *directory = kept_state_open(host_env, arguments->listen.port, &err);
    if (!directory) diagnose_error(found, NULL, "--keep-state: %s", err.text);
    return directory;
}

static void follow_secrets(struct secrets *secrets, const char *kept_state, struct diagnostics *found) {
    struct error err;
    if (found->error_count) return;
    bool restored = !kept_state || (kept_state_placeholders(kept_state, secrets, &err) &&
                                    kept_state_mask_values(kept_state, &err));
    if (!restored || !rotation_start(secrets, kept_state, &err)) diagnose_error(found, NULL, "%s", err.text);
}

static void bind_secrets(const struct document *effective, const struct host_env *host_env,
                         const char *kept_state, struct network_spec *network, struct diagnostics *found) {
    struct secrets *secrets = NEW(struct secrets);
    struct spec spec = {.network = *network};
    secrets_fetch(effective, host_env, secrets, found);
    follow_secrets(secrets, kept_state, found);
    lower_credentials(&(struct lowering){effective, &spec}, secrets, found);
    EACH (gap, &spec.gaps) log_line("warning: ", gap->text);
    *network = spec.network;
}

static void load_roots(const struct host_env *host_env, struct network_spec *network,
                       struct diagnostics *found) {
    struct secrets *secrets = NEW(struct secrets);
    secrets_fetch_roots(host_env, secrets, found);
    network->roots = secrets->operator_roots.count ? secrets->operator_roots : secrets->system_roots;
}

static bool load(struct proxy *proxy, const struct arguments *arguments, char **words) {
    char cwd[PATH_MAX];
    struct host_env host_env = {.environment = environ,
                                .cwd = getcwd(cwd, sizeof cwd) ? text_format("%s", cwd) : "/"};
    struct network_spec *out = &proxy->network;
    struct diagnostics found = {0};
    struct error err;
    host_env.home = host_env_getenv(&host_env, "HOME");
    host_env.workdir.path = host_env.cwd;
    documents tiers = policy_load_tiers(&arguments->policies, &host_env, &found);
    const struct document *effective = policy_cascade_pathless(&tiers, &host_env, &found);
    bool brokers =
        effective && (effective->lists[LIST_BROKERED].rules.count || network_of(effective).rules.count);
    if (effective) *out = network_of(effective);
    if ((brokers || network_intercepts_any(out)) && !proxy->intercept) exec_tls_proxy(words, &found);
    if (!host_files_start(&err)) diagnose_error(&found, NULL, "%s", err.text);
    const char *kept_state = open_kept_state(proxy, arguments, &host_env, &found);
    if (brokers && proxy->intercept) bind_secrets(effective, &host_env, kept_state, out, &found);
    if (kept_state && !kept_state_authority(kept_state, proxy->intercept, &err))
        diagnose_error(&found, NULL, "%s", err.text);
    if (!brokers && network_intercepts_any(out)) load_roots(&host_env, out, &found);
    if (effective && effective->lists[LIST_LEASES].rules.count)
        diagnose_error(&found, &effective->lists[LIST_LEASES].origin,
                       "authority.leases is unsupported in this release");
    if (!upstream_proxies_read(&host_env, &out->upstream_proxies, &err))
        diagnose_error(&found, NULL, "%s", err.text);
    EACH (error, &found.errors) log_line("error: ", *error);
    if (found.error_count) return false;
    if (out->published.count) log_line("warning: ", "network.publish has no effect without \"aasm run\"");
    if (!out->allowed.count && !out->host_ports.count)
        log_line("warning: ", "the policy allows no destination");
    return true;
}

static const char *event_line(const struct egress_event *event, uint64_t lost_before) {
    struct timespec now = {0};
    struct json_object *object = json_keep(json_object_new_object());
    clock_gettime(CLOCK_REALTIME, &now);
    json_set(object, "ts_ms", json_object_new_int64((int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000));
    json_set(object, "subject", json_new_text(subject_tokens[event->subject]));
    json_set(object, "destination", json_new_text(event->destination));
    if (*event->request) json_set(object, "request", json_new_text(event->request));
    json_set(object, "verdict", json_new_text(egress_event_outcome(event)));
    json_set(object, "rule", json_new_text(verdict_tokens[event->verdict]));
    json_set(object, "detail", json_new_text(event->detail));
    json_set(object, "lost_before", json_object_new_uint64(lost_before));
    return text_format("%s\n", json_format(object, JSON_COMPACT));
}

/* A slow reader must not stall the network, so a line that would block is dropped and counted. */
static void record(const struct egress_event *event) {
    static uint64_t lost;
    ARENA_SCOPE;
    const char *line = event_line(event, lost);
    struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
    bool writable = ppoll(&output, 1, &(struct timespec){0}, NULL) == 1;
    lost = writable && fd_write_all(STDOUT_FILENO, line, strlen(line)) ? 0 : lost + 1;
}

static _Noreturn void on_signal(int signal) {
    (void)signal;
    _exit(0);
}

/* To listen on another address is to ask for clients on other machines, which have no user here. */
static bool checks_users(const struct arguments *arguments) {
    return !arguments->any_user &&
           (arguments->users.ids.count || address_is_loopback(&arguments->listen.address));
}

static bool start(struct proxy *proxy, struct arguments *arguments, struct error *err) {
    struct endpoint *listen = &arguments->listen;
    char text[ENDPOINT_TEXT_SIZE];
    union socket_address bound = {0};
    if (!proxy_prepare(proxy, err) || !rotation_attach(proxy, err)) return false;
    proxy->discovery_reply = broker_discovery_reply(&proxy->network, proxy->authority);
    if (strlen(proxy->discovery_reply) > MAX_BROKER_DISCOVERY_BYTES)
        return error_set(err, 0, "the policy brokers too much for one proxy; split it");
    int fd = socket_serve(SOCK_STREAM, &listen->address, listen->port, false);
    if (fd < 0 || getsockname(fd, &bound.any, &(socklen_t){sizeof bound}) < 0)
        return error_set(err, 0, "listen on %s: %s; choose another with --listen",
                         endpoint_text(listen, text), strerror(errno));
    *listen = socket_endpoint_of(&bound);
    if (checks_users(arguments)) proxy->users = &arguments->users;
    if (proxy->users && !users_prepare(&arguments->users, listen, err)) return false;
    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    return listeners_add(proxy, LISTENER_EXPLICIT, fd, err) && confine_self(err);
}

static int probe(const struct endpoint *address) {
    struct diagnostics found = {0};
    broker_discovery_fetch(address, NEW(struct secrets), &found);
    EACH (error, &found.errors) log_line("error: ", *error);
    return found.error_count ? STATUS_INVALID : 0;
}

int run_standalone(struct proxy *proxy, char **words) {
    struct arguments arguments = {.listen = {.address = socket_loopback(AF_INET), .port = PROXY_PORT}};
    char text[ENDPOINT_TEXT_SIZE];
    struct error err;
    if (!fd_fill_standard()) return STATUS_INVALID;
    const char *problem = parse_arguments(words, &arguments);
    if (problem) {
        log_line("error: ", problem);
        return STATUS_USAGE;
    }
    if (arguments.print)
        return fd_write_all(STDOUT_FILENO, arguments.print, strlen(arguments.print)) ? 0 : STATUS_INVALID;
    if (arguments.probe) return probe(&arguments.listen);
    proxy->record = record;
    if (!load(proxy, &arguments, words)) return STATUS_INVALID;
    if (!start(proxy, &arguments, &err)) {
        log_line("error: ", err.text);
        return STATUS_INVALID;
    }
    if (!proxy->users && !address_is_loopback(&arguments.listen.address))
        log_line("warning: ", "clients are not authenticated, so whoever can reach this address can use the "
                              "proxy, and its secrets");
    log_line("listening on ", endpoint_text(&arguments.listen, text));
    event_base_dispatch(proxy->loop);
    return STATUS_INVALID;
}
