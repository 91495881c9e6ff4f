#include "runner/explain/causes.h"

#include "base/fd.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "netns/addresses.h"
#include "netns/tcp_table.h"
#include "policy/host/system_directories.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

static bool is_modification(enum action action) {
    return action == ACTION_WRITE || action == ACTION_CREATE || action == ACTION_REMOVE ||
           action == ACTION_RENAME;
}

enum domain causes_domain(enum action action) {
    if (action == ACTION_CONNECT) return DOMAIN_EGRESS;
    if (action == ACTION_RESOLVE) return DOMAIN_NAMES;
    return action == ACTION_CONNECT_UNIX ? DOMAIN_IPC : is_modification(action) ? DOMAIN_WRITE : DOMAIN_READ;
}

/* Fills in how to allow it, or else the rule that no flag gets past. */
static void offer(const struct explain_context *context, enum list_id id, const char *grant,
                  struct log_entry *entry) {
    static const char *const flags[LIST_COUNT] = {[LIST_READ] = "--read",
                                                  [LIST_WRITE] = "--write",
                                                  [LIST_SOCKETS] = "--unix-socket",
                                                  [LIST_HOSTS] = "--allow-host",
                                                  [LIST_HOST_PORTS] = "--host-port"};
    const struct origin *forbidder = policy_forbids(context->policy, id, grant);
    if (forbidder) entry->rule = origin_text(forbidder);
    /* Escaped for a terminal, it would name something else. And nobody should be told to grant so much. */
    if (forbidder || !text_equal(text_printable(grant), grant) ||
        (*grant == '/' && host_env_holds_a_home(context->host_env, grant)))
        return;
    entry->key = list_info[id].key;
    entry->grant = grant;
    entry->flag = text_format("%s %s", flags[id], text_for_shell(grant));
}

void causes_offer_unprotect(const char *path, struct log_entry *entry) {
    /* Escaped for a terminal, it would name something else. */
    if (!text_equal(text_printable(path), path)) return;
    entry->key = list_info[LIST_UNPROTECT].key;
    entry->grant = path;
    entry->flag = text_format("--unprotect %s", text_for_shell(path));
}

/* Adds each destination that a URL in `text` has for this name. */
static void add_urls_of(const char *name, const char *text, strings *destinations) {
    for (const char *at = text; (at = strstr(at, "://")); at++) {
        const char *authority = at + strlen("://");
        const char *url = text_slice(at, strlen("://") + strcspn(authority, "/ \t\r\n\"'<>,;|&)"));
        const char *destination = strcasestr(url, name) ? host_pattern_of_url(url, false) : NULL;
        const char *rest = destination ? text_after(destination, name) : NULL;
        if (rest && (!*rest || *rest == ':')) PUSH(destinations, destination);
    }
}

/* A lookup is refused before the program says which port it wants. */
void causes_offer_host(const struct explain_context *context, const char *destination,
                       struct log_entry *entry) {
    const struct spec *spec = context->spec;
    strings found = {0};
    EACH (word, &spec->invocation.argv) add_urls_of(destination, *word, &found);
    EACH (variable, &spec->environment) add_urls_of(destination, *variable, &found);
    EACH (file, &spec->files.home_files) add_urls_of(destination, file->content, &found);
    strings_sort_unique(&found);
    offer(context, LIST_HOSTS, found.count == 1 ? found.items[0] : destination, entry);
}

static bool because(struct log_entry *entry, const char *cause, const char *detail,
                    const struct origin *rule) {
    entry->cause = cause;
    entry->detail = detail;
    if (rule) entry->rule = origin_text(rule);
    return true;
}

static bool in_credential_path(struct log_entry *entry) {
    return because(entry, "credential_store",
                   "it is in a credential store, which is hidden so that a job cannot take your keys", NULL);
}

static bool explain_read_deny(const struct file_spec *files, const char *path, struct log_entry *entry) {
    const struct rule *rule = spec_denies(files, path);
    return rule ? because(entry, "denied_by_rule", "a rule hides it", &rule->origin)
                : in_credential_path(entry);
}

/* The sandbox has its own files at these paths, so the host's explain nothing. */
static bool is_private_to_sandbox(const char *path) {
    return text_after(path, "/proc/") || path_within(path, SHIM_DIRECTORY);
}

/* These are in aasm's state directory, which is hidden, but the job is given them. */
static bool is_kept_for_sandbox(const struct file_spec *files, const char *path) {
    const char *state = files->tool_state;
    return (files->cache && path_within(path, files->cache)) ||
           (state &&
            (path_within(path, state) || path_within(path, path_join(path_parent(state), TOOL_LOGIN_NAME))));
}

static bool explain_read(const struct explain_context *context, const struct resolved_path *resolved,
                         int errnum, struct log_entry *entry) {
    const struct file_spec *files = &context->spec->files;
    enum access granted = spec_access(files, resolved->path);
    if ((errnum != ENOENT && errnum != EACCES) || granted >= ACCESS_READ ||
        (granted == ACCESS_UNGRANTED && files->baseline && path_is_system(resolved->path)))
        return false;
    if (!resolved->mode) {
        entry->type = "absent";
        return resolved->errnum == ENOENT &&
               because(entry, "does_not_exist", "it does not exist on the host either", NULL);
    }
    if (granted == ACCESS_DENIED) return explain_read_deny(files, resolved->path, entry);
    if (!entry->probe && access(resolved->path, R_OK) < 0 && access(resolved->path, X_OK) < 0) return false;
    offer(context, LIST_READ, resolved->path, entry);
    if (text_equal(resolved->path, "/proc") && errnum == EACCES)
        return because(
            entry, "not_granted",
            "on this backend only the first process can read /proc/self, which Node, ps and others need",
            NULL);
    return because(entry, "not_granted", "it exists on the host, and is not granted", NULL);
}

static bool explain_protection(const struct file_spec *files, const struct rule *protector, const char *path,
                               struct log_entry *entry) {
    while (path[1] && spec_forbids_writing(files, path_parent(path)) == protector) path = path_parent(path);
    if (protector->liftable) causes_offer_unprotect(path, entry);
    return because(entry, "protected",
                   text_format(protector->liftable ? "%s is protected, since the host would act on it unasked"
                                                   : "a rule keeps %s from being changed",
                               text_equal(path, entry->target) ? "it" : path),
                   protector->liftable ? NULL : &protector->origin);
}

static bool explain_change(const struct explain_context *context, const struct trace_event *failure,
                           const struct resolved_path *resolved, struct log_entry *entry) {
    const struct file_spec *files = &context->spec->files;
    bool removes = failure->action == ACTION_REMOVE || failure->action == ACTION_RENAME;
    enum access granted = spec_access(files, resolved->path);
    if (removes && failure->errnum == EACCES && spec_requirement(context->spec, CONTROL_NO_DELETION))
        return because(entry, "deletion_denied", "the policy denies file_delete",
                       document_restricts(context->policy->effective, "file_delete"));
    const char *needed =
        failure->action == ACTION_WRITE && resolved->mode ? resolved->path : path_parent(resolved->path);
    if ((removes && !resolved->mode) || access(needed, W_OK) < 0) return false;
    if (granted == ACCESS_DENIED) return explain_read_deny(files, resolved->path, entry);
    const struct rule *protector = spec_forbids_writing(files, resolved->path);
    if (protector && failure->errnum != ENOENT)
        return explain_protection(files, protector, resolved->path, entry);
    /* The other half of a rename or a link was the one refused. */
    if (granted == ACCESS_WRITE || failure->errnum == EBUSY) return false;
    if (rules_holding(&files->credential_paths, resolved->path)) return in_credential_path(entry);
    offer(context, LIST_WRITE, needed, entry);
    return because(entry, "not_granted", "writing there is not granted", NULL);
}

static bool explain_socket(const struct explain_context *context, const struct resolved_path *resolved,
                           int errnum, struct log_entry *entry) {
    const struct file_spec *files = &context->spec->files;
    if (!S_ISSOCK(resolved->mode) || (errnum != ENOENT && errnum != EACCES) ||
        rules_find(&files->sockets, resolved->path))
        return false;
    if (spec_access(files, resolved->path) == ACCESS_DENIED)
        return explain_read_deny(files, resolved->path, entry);
    offer(context, LIST_SOCKETS, resolved->path, entry);
    return because(entry, "not_granted", "the socket exists on the host, and is not granted", NULL);
}

/* Sets the port to 0 if something listens on it. */
static bool clear_port_if_listening(const struct tcp_entry *entry, void *argument) {
    uint16_t *port = argument;
    if (entry->state == TCP_LISTEN && entry->local.port == *port) *port = 0;
    return entry->state == TCP_LISTEN;
}

/* From the kernel's table: a trial connection would be one that the program was denied. */
static bool host_listens_on(uint16_t port) {
    return port && tcp_table_each(clear_port_if_listening, &port) && !port;
}

/* Resolvers connect a UDP socket to each address that they have found, only to sort them. */
static bool is_of_the_proxy(const struct address *address) {
    struct address gateway;
    return address_parse(GATEWAY_V4, &gateway) &&
           address_within(address, &gateway, MAPPED_BITS + PRIVATE_NETWORK_BITS);
}

/* Where there is a proxy, its own records say all that is known. */
static bool explain_peer(const struct explain_context *context, const struct trace_event *failure,
                         struct log_entry *entry) {
    enum network_mode mode = context->spec->network.mode;
    struct endpoint to;
    if (mode == NETWORK_SHARED || !endpoint_parse(failure->target, strlen(failure->target), 0, &to))
        return false;
    if (endpoint_is_loopback(&to)) {
        if (failure->errnum != ECONNREFUSED || to.port == context->spec->invocation.proxy.port ||
            !host_listens_on(to.port))
            return false;
        offer(context, LIST_HOST_PORTS, text_format("%u", to.port), entry);
        return because(entry, "not_granted",
                       "the host listens on that port, but the job reaches only its own servers", NULL);
    }
    if (mode == NETWORK_DELEGATED)
        return failure->errnum == ENETUNREACH &&
               because(entry, "not_granted",
                       "with --proxy, only clients that honour HTTPS_PROXY have a network", NULL);
    if (failure->errnum != ENETUNREACH ||
        (mode == NETWORK_PROXIED && (*to.name || is_of_the_proxy(&to.address))))
        return false;
    if (!context->spec->invocation.no_proxy) causes_offer_host(context, failure->target, entry);
    return because(entry, "not_granted",
                   mode == NETWORK_CLOSED ? "the run has no network" : "it is not on the allowlist", NULL);
}

const char *causes_find_on_path(const struct spec *spec, const char *program) {
    strings files =
        path_search_files(environment_get(&spec->environment, "PATH"), spec->workdir.path, program);
    EACH (file, &files)
        if (path_is_program(*file)) return *file;
    return files.count ? files.items[0] : NULL;
}

bool causes_explain(const struct explain_context *context, const struct trace_event *failure,
                    struct log_entry *out) {
    enum action action = failure->action;
    const char *path = failure->target;
    *out = (struct log_entry){"denial",
                              "shim",
                              causes_domain(action),
                              action_tokens[action],
                              path,
                              .count = failure->count,
                              .probe = action == ACTION_LOOK};
    if (action == ACTION_CONNECT || action == ACTION_RESOLVE) return explain_peer(context, failure, out);
    if (*path != '/' && !(path = causes_find_on_path(context->spec, path))) return false;
    bool of_the_name = action == ACTION_CREATE || action == ACTION_REMOVE || action == ACTION_RENAME;
    struct resolved_path resolved = of_the_name ? resolve_path_parent(path) : resolve_path(path);
    if (is_private_to_sandbox(resolved.path) || is_kept_for_sandbox(&context->spec->files, resolved.path))
        return false;
    out->target = resolved.mode || is_modification(action) ? resolved.path : path;
    if (action == ACTION_CONNECT_UNIX) return explain_socket(context, &resolved, failure->errnum, out);
    return is_modification(action) ? explain_change(context, failure, &resolved, out)
                                   : explain_read(context, &resolved, failure->errnum, out);
}
