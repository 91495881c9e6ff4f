#include "policy/parse/request_rule.h"

#include "policy/net/network_spec.h"
#include "policy/net/request_path.h"

#include <ctype.h>
#include <strings.h>

/* Those of RFC 9110 but CONNECT, then PATCH, QUERY, and those of WebDAV that Subversion and calendars use. */
static const char *const method_names[] = {
    "GET",    "HEAD",   "POST",       "PUT",        "DELETE",   "OPTIONS",  "TRACE",     "PATCH",
    "QUERY",  "COPY",   "LOCK",       "MKCOL",      "MOVE",     "PROPFIND", "PROPPATCH", "UNLOCK",
    "REPORT", "SEARCH", "MKACTIVITY", "MKCALENDAR", "CHECKOUT", "MERGE",    "*",         NULL};

const char *request_rule_parse_methods(const char *text, strings *out) {
    char *upper = text_replace(text_replace(text, ",", " "), "\t", " ");
    for (char *at = upper; *at; at++) *at = (char)toupper((unsigned char)*at);
    const strings words = text_split(upper, ' ');
    if (!words.count) return "name a method, such as GET, or * for every one";
    EACH (word, &words) {
        int index = words_find(method_names, *word);
        if (index < 0)
            return text_format(
                "unknown method \"%.40s\"; write one such as GET, POST, PUT, PATCH or DELETE, or * "
                "for every one",
                *word);
        if (!strings_contain(out, method_names[index])) PUSH(out, method_names[index]);
    }
    strings_sort_unique(out);
    return NULL;
}

/* Splits HOST[:PORT]/PATH, which may be a URL. No message quotes a user or a query, where tokens travel. */
static const char *parse_target(const char *text, struct host_pattern *host, const char **path) {
    const char *mark = strstr(text, "://");
    if (mark && mark + 1 != strchr(text, '/')) mark = NULL;
    const char *start = mark ? mark + strlen("://") : text;
    const char *authority = text_slice(start, strcspn(start, "/?#"));
    bool secure = strncasecmp(text, "https://", strlen("https://")) == 0;
    if (mark && !secure && strncasecmp(text, "http://", strlen("http://")) != 0)
        return "a rule holds only over HTTPS and HTTP; write HOST/PATH, or an https:// URL";
    if (strchr(authority, '@')) return "leave out the user and any password; --credential brokers a secret";
    const char *problem = host_pattern_parse(authority, host);
    if (problem) return text_format("\"%.80s\": %s", authority, problem);
    if (host->port == SSH_PORT)
        return "port 22 is ssh's, whose requests cannot be read; use the host's HTTPS";
    if (mark && !host->port) host->port = secure ? PORT_OF_HTTPS : PORT_OF_HTTP;
    *path = start + strlen(authority);
    if (strlen(*path) > MAX_RULE_PATTERN_BYTES)
        return text_format("a path has at most %d bytes; end it with /**", MAX_RULE_PATTERN_BYTES);
    return NULL;
}

const char *request_rule_parse_host(const char *text, struct host_pattern *out) {
    const char *path = "", *problem = parse_target(text_trim(text), out, &path);
    if (problem || !*path || text_equal(path, "/")) return problem;
    return "give one host alone, with no range; its paths go under \"paths\"";
}

static void set_rule(struct rule *out, struct request_rule *request, const char *text) {
    out->request = request;
    out->host = &request->host;
    out->text = text;
}

const char *request_rule_parse_http(const char *text, struct rule *out) {
    struct request_rule *request = NEW(struct request_rule);
    const char *target = strchrnul(text, '/');
    while (target > text && !isblank((unsigned char)target[-1])) target--;
    if (target == text)
        return "write the methods, a space, and then HOST/PATH, as in 'GET,POST example.com/api/**'; * is "
               "every method";
    const char *problem =
        request_rule_parse_methods(text_slice(text, (size_t)(target - text)), &request->methods);
    if (!problem) problem = parse_target(target, &request->host, &request->path);
    if (problem) return problem;
    const char *host = host_pattern_text(&request->host);
    if (!*request->path) return text_format("name a path; for every one, write %s/**", host);
    if (strpbrk(request->path, " \t")) return "give one path at a time, and write a space in it as %20";
    if ((problem = request_path_pattern_problem(request->path))) return problem;
    if (strings_contain(&request->methods, "*")) request->methods = (strings){0};
    request->kind = RULE_HTTP;
    set_rule(out, request,
             text_format("%s %s%s", request->methods.count ? strings_join(&request->methods, ",") : "*", host,
                         request->path));
    return NULL;
}

/* The names that git-check-ref-format(1) refuses could match no push. */
static const char *branch_problem(const char *branch) {
    if (!*branch) return "name a branch, such as main or agent/**; ** is every branch";
    if (strchr(branch, ',')) return "give one branch at a time";
    if (strlen(branch) > MAX_RULE_PATTERN_BYTES)
        return text_format("a branch has at most %d bytes; end it with /**", MAX_RULE_PATTERN_BYTES);
    const char *path = text_format("/%s", branch);
    if (strpbrk(branch, " ~^:?[\\") || strstr(branch, "..") || strstr(branch, "@{") || strstr(path, "//") ||
        strstr(path, "/.") || text_ends_with(branch, "/") || !text_equal(text_printable(branch), branch))
        return text_format(
            "git allows no branch \"%.80s\"; write a name such as main, in which * and ** are the "
            "only wildcards",
            branch);
    /* The pattern is matched beneath refs/heads, and in it % and # are ordinary characters. */
    return request_path_pattern_problem(
        text_format("/refs/heads%s", text_replace(text_replace(path, "%", "_"), "#", "_")));
}

/* For git@host:path and ssh://host/path, the same repository as a rule names it; or NULL. */
static const char *repository_of_ssh(const char *text) {
    const char *host = host_pattern_of_url(text, false), *url = text_after(text, "ssh://");
    const char *separator = url ? strchr(url, '/') : strchr(text, ':'), *at = strchr(text, '@');
    bool is_scp_like = !strstr(text, "://") && at && separator > at && separator < strchrnul(text, '/');
    if (!host || !separator || (!url && !is_scp_like)) return NULL;
    return text_format("%.*s/%.200s", (int)strcspn(host, ":"), host, separator + 1 + (separator[1] == '/'));
}

const char *request_rule_parse_git(const char *text, struct rule *out) {
    struct request_rule *request = NEW(struct request_rule);
    const char *hash = strchrnul(text, '#'), *target = text_trim(text_slice(text, (size_t)(hash - text)));
    const char *over_https = repository_of_ssh(target), *path = "";
    if (over_https)
        return text_format("a git rule cannot hold over ssh; write %s, and give git the remote https://%s",
                           over_https, over_https);
    const char *problem = parse_target(target, &request->host, &path);
    if (problem) return problem;
    const char *host = host_pattern_text(&request->host);
    while (text_ends_with(path, "/")) path = text_slice(path, strlen(path) - 1);
    if (!*path) return text_format("name a repository, as in %s/OWNER/NAME; %s/** is every one", host, host);
    if (strpbrk(path, " \t")) return "give one repository at a time, and write a space in its name as %20";
    if ((problem = request_path_pattern_problem(path))) return problem;
    const char *branch = *hash ? text_trim(hash + 1) : NULL;
    if (branch && (problem = branch_problem(branch))) return problem;
    if (branch) PUSH(&request->branches, branch);
    request->kind = RULE_GIT;
    request->path = path;
    set_rule(out, request, text_format("%s%s%s%s", host, path, branch ? "#" : "", branch ? branch : ""));
    return NULL;
}
