#include "runner/live/notice_refusals.h"

#include "base/path.h"
#include "policy/host/credential_paths.h"
#include "policy/host/system_directories.h"
#include "policy/rules.h"
#include "runner/explain/relevance.h"
#include "runner/live/network.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#define FORBIDDEN "The policy forbids it. Nothing lifts that."
#define CREDENTIALS "Credential stores are hidden, so that a job cannot take keys. Do without it."

static const char *run_id(const struct run *run) {
    return text_format("%.8s", run->spec.invocation.identity.session_id);
}

static const char *restart_with(const char *flag) {
    return text_format("The user can start the run again with: %s", flag);
}

static const char *see_explain(const struct run *run) {
    return text_format("The user can see why, and what would allow it: aasm explain %s", run_id(run));
}

const char *refusal_cure_for_host(const struct run *run, const char *host) {
    const struct network_spec network = live_network_now(run->live);
    struct endpoint to;
    if (!endpoint_parse(host, strlen(host), 0, &to) || *host == '-') return "Nothing lifts that.";
    if (run->spec.invocation.no_proxy || run->spec.invocation.proxy.port) return see_explain(run);
    if ((to.port ? egress_rule_on_destination(&network, &to) : egress_rule_on_name(&network, &to)) ==
        VERDICT_ALLOWED)
        return "It is allowed now. Try again.";
    if (!live_network_admits(run->live, host, &(struct host_pattern){0}, &(struct error){0}))
        return FORBIDDEN;
    return text_format("The user can allow it with no restart, from another terminal: aasm allow --run %s %s",
                       run_id(run), text_for_shell(host));
}

/* A decision's detail is left out, since it may hold an address that the host's resolver gave. */
static struct refusal_note of_egress(const struct run *run, const struct egress_event *event) {
    if (!verdict_refuses(event->verdict) || !*event->destination) return (struct refusal_note){0};
    const char *what =
        text_format("%s %s", event->subject == SUBJECT_NAME ? "resolve" : "connect to", event->destination);
    if (event->verdict == VERDICT_DENYLIST ||
        (event->verdict == VERDICT_UNLISTED && egress_event_grant(event)))
        return (struct refusal_note){REFUSAL_NETWORK, what, .host = event->destination};
    if (*event->request) what = text_format("%s on %s", event->request, event->destination);
    const char *flag = egress_event_request_flag(event);
    return (struct refusal_note){REFUSAL_NETWORK,
                                 text_format("%s (%s)", what, verdict_tokens[event->verdict]),
                                 .cure = flag ? restart_with(flag) : see_explain(run)};
}

/* Escaped, a path would name something else. */
static const char *restart_with_path(const struct run *run, const char *option, const char *path) {
    if (!text_equal(text_printable(path), path)) return see_explain(run);
    return restart_with(text_format("%s %s", option, text_for_shell(path)));
}

static struct refusal_note of_denial(const struct run *run, const struct denial *denial) {
    if (!denial->path || text_equal(denial->token, "system_call"))
        return (struct refusal_note){
            REFUSAL_CALL, text_format("the system call %s", denial->path ? denial->path : denial->call),
            .cure = denial->domain == DOMAIN_SYSCALL ? "Nothing lifts that." : see_explain(run)};
    const char *cure = denial->unprotect ? restart_with_path(run, "--unprotect", denial->unprotect)
                       : text_equal(denial->token, "credential_store") ? CREDENTIALS
                       : denial->rule                                  ? FORBIDDEN
                                                                       : see_explain(run);
    return (struct refusal_note){REFUSAL_PATH, text_format("%s %s", denial->call, denial->path),
                                 .cure = cure};
}

struct refusal_note refusal_of_event(const struct run *run, const struct run_event *event) {
    if (event->kind == EVENT_EGRESS) return of_egress(run, event->egress.decision);
    return event->kind == EVENT_DENIED ? of_denial(run, &event->denial) : (struct refusal_note){0};
}

/* Where a rule's symlinks lead is the host's business, and so is where its secrets are. */
static bool names(const struct document *document, enum list_id id, const char *path) {
    EACH (rule, &document->lists[id].rules) {
        if (rule->origin.author == BY_AASM || rule->git_control || (id == LIST_PROTECT && rule->liftable))
            continue;
        if (rule->pattern.glob && *rule->pattern.glob
                ? rules_matching(&(rules){rule, 1, 1}, path) != NULL
                : path_within(path, path_clean(rule->unresolved ? rule->unresolved : rule->text)))
            return true;
    }
    return false;
}

static struct document *without_denials(const struct document *document) {
    struct document *copy = memcpy(NEW(struct document), document, sizeof *copy);
    copy->lists[LIST_READ_DENY] = copy->lists[LIST_WRITE_DENY] = copy->lists[LIST_PROTECT] = (struct list){0};
    return copy;
}

static bool is_forbidden(const struct run *run, enum list_id id, const char *path) {
    const struct document *effective = run->policy.effective;
    struct policy bounds = {.effective = without_denials(effective)};
    EACH (tier, &run->policy.mandated) PUSH(&bounds.mandated, without_denials(*tier));
    return path_within(path, run->options->host_env.state) || names(effective, LIST_READ_DENY, path) ||
           (id == LIST_WRITE &&
            (names(effective, LIST_WRITE_DENY, path) || names(effective, LIST_PROTECT, path))) ||
           policy_forbids(&bounds, id, path);
}

/* A backend with no mounts has the job's private directories in a directory aasm-UID. */
static bool is_the_sandboxs_own(const struct run *run, const char *path) {
    const struct file_spec *files = &run->spec.files;
    const char *const own[] = {"/proc",
                               "/dev",
                               SHIM_DIRECTORY,
                               files->cache,
                               path_join(files->home, ".cache"),
                               files->tool_state ? path_parent(files->tool_state) : NULL};
    for (size_t i = 0; i < COUNT(own); i++)
        if (own[i] && path_within(path, own[i])) return true;
    EACH (directory, &files->tool->state)
        if (path_within(path, path_join(files->home, *directory))) return true;
    return strstr(path, text_format("/aasm-%u/", geteuid()));
}

/* A flag cannot name what does not exist, and whether a file does is not for the job to learn. */
static const char *cure_for_path(const struct run *run, enum list_id id, enum action action,
                                 const char *path) {
    const char *grant = id == LIST_WRITE && action != ACTION_WRITE ? path_parent(path) : path,
               *option = id == LIST_READ    ? "--read"
                         : id == LIST_WRITE ? "--write"
                                            : "--unix-socket";
    if (credential_paths_include(run->spec.files.home, path)) return CREDENTIALS;
    if (is_forbidden(run, id, path)) return FORBIDDEN;
    if (path_within(run->spec.files.home, grant)) return see_explain(run);
    return text_format("%s%s", action == ACTION_WRITE ? "For a new file, name its directory. " : "",
                       restart_with_path(run, option, grant));
}

static bool is_masked(const struct run *run, const char *path) {
    return (credential_paths_include(run->spec.files.home, path) ||
            names(run->policy.effective, LIST_READ_DENY, path)) &&
           spec_access(&run->spec.files, path) == ACCESS_DENIED;
}

/* An agent starts a shell for each command, whose search for these would displace what matters. */
static bool is_start_up_file(const char *path) {
    return fnmatch("*/@(.*([!/])rc|curlrc|.z@(login|logout|profile)|etc/zsh/*)", path, FNM_EXTMATCH) == 0;
}

/* Within a grant, the guard says what it has refused. */
static struct refusal_note of_path(const struct run *run, const struct trace_event *failure) {
    const struct file_spec *files = &run->spec.files;
    const char *path = path_clean(failure->target);
    const enum domain domain = causes_domain(failure->action);
    const enum list_id id = domain == DOMAIN_WRITE ? LIST_WRITE
                            : domain == DOMAIN_IPC ? LIST_SOCKETS
                                                   : LIST_READ;
    const rules *grants = id == LIST_WRITE ? &files->write : id == LIST_READ ? &files->read : &files->sockets;
    const bool is_missing = failure->errnum == ENOENT;
    if (!is_missing && failure->errnum != EACCES && failure->errnum != EROFS) return (struct refusal_note){0};
    if (is_missing && (failure->action == ACTION_REMOVE || is_start_up_file(path)))
        return (struct refusal_note){0};
    const bool is_visible = rules_holding(&files->read, path) || (files->baseline && path_is_system(path)),
               is_granted = rules_holding(grants, path) || (is_visible && (is_missing || id == LIST_READ));
    if (path_has_dotdot(path) || is_the_sandboxs_own(run, path) || (is_granted && !is_masked(run, path)) ||
        denial_is_routine(&run->spec, &(log_entries){0},
                          &(struct log_entry){.domain = domain, .target = path}))
        return (struct refusal_note){0};
    return (struct refusal_note){is_missing ? REFUSAL_MISSING : REFUSAL_PATH,
                                 text_format("%s %s", action_tokens[failure->action], path),
                                 .cure = cure_for_path(run, id, failure->action, path)};
}

/* Where there is a proxy, its own records say all that is known. */
static struct refusal_note of_peer(const struct run *run, const struct trace_event *failure) {
    const struct network_spec *network = &run->spec.network;
    struct endpoint to;
    if (network->mode == NETWORK_SHARED || !endpoint_parse(failure->target, strlen(failure->target), 0, &to))
        return (struct refusal_note){0};
    char *text = arena_alloc(ENDPOINT_TEXT_SIZE, 1);
    const char *what = text_format("%s %s", failure->action == ACTION_RESOLVE ? "resolve" : "connect to",
                                   endpoint_text(&to, text));
    if (endpoint_is_loopback(&to) && failure->errnum == ECONNREFUSED &&
        !network_has_host_port(network, to.port))
        return (struct refusal_note){REFUSAL_MISSING, what,
                                     .cure = restart_with(text_format("--host-port %u", to.port))};
    if (endpoint_is_loopback(&to) || failure->errnum != ENETUNREACH || network->mode == NETWORK_PROXIED)
        return (struct refusal_note){0};
    return (struct refusal_note){REFUSAL_NETWORK, what, .host = text};
}

struct refusal_note refusal_of_trace(const struct run *run, const struct trace_event *failure) {
    if (failure->action == ACTION_CONNECT || failure->action == ACTION_RESOLVE) return of_peer(run, failure);
    bool is_probe = failure->action == ACTION_LOOK;
    return is_probe || *failure->target != '/' ? (struct refusal_note){0} : of_path(run, failure);
}
