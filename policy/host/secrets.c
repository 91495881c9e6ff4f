#include "policy/host/secrets.h"

#include "policy/net/network_spec.h"

#include "base/fd.h"
#include "base/format/pem.h"
#include "base/os/random.h"
#include "base/path.h"
#include "policy/rules.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

/* Long enough for a password manager to ask its question. */
enum { PIPE_SECONDS = 60 };
enum { PLACEHOLDER_DIGITS = 32 };

#define PLACEHOLDER_START "aasm-"
#define PLACEHOLDER_END "-brokered-placeholder"
#define TOO_LARGE "it is too large to be one secret; name another file"

const char *secrets_named_file(const struct host_env *host_env, const char *name) {
    const char *path = host_env_getenv(host_env, text_format("%s_FILE", name));
    return path ? host_env_path(host_env, host_env->cwd, path) : NULL;
}

const char *secrets_roots_file(const struct host_env *host_env) {
    return secrets_named_file(host_env, "SSL_CERT");
}

const struct secret *secrets_find(const struct secrets *secrets, const char *name) {
    EACH (secret, &secrets->found)
        if (text_equal(secret->name, name)) return secret;
    return NULL;
}

/* A run could have created the symlink, to have some other file sent as the secret. */
static bool has_planted_link(const struct document *effective, const struct resolved_path *resolved) {
    EACH (link, &resolved->links)
        if (rules_holding(&effective->lists[LIST_WRITE].rules, link->path)) return true;
    return false;
}

/* NULL, or what is wrong. A pipe will do, so that a secret need never be on a disk. */
static const char *read_file(const struct document *effective, const struct resolved_path *resolved,
                             const char **out) {
    struct buffer content = {0};
    struct stat file, input;
    if (has_planted_link(effective, resolved))
        return "a symlink in a writable grant leads there; name the file itself";
    SCOPED_FD fd = open(resolved->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return strerror(errno);
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, PIPE_SECONDS * 1000) == 0)
        return "nothing was written to it within 60 s; start its writer first";
    if (fcntl(fd, F_SETFL, 0) < 0 || fstat(fd, &file) < 0) return strerror(errno);
    if (!fd_read_all(fd, (size_t)MAX_SECRET_BYTES * 4, &content))
        return errno == EFBIG ? TOO_LARGE : strerror(errno);
    if (S_ISREG(file.st_mode) && fstat(STDIN_FILENO, &input) == 0 && input.st_dev == file.st_dev &&
        input.st_ino == file.st_ino)
        return "it is also the program's standard input; name the file, and do not redirect it";
    *out = text_from_utf8(buffer_text(&content), content.length);
    return *out ? NULL : NOT_UTF8;
}

static const char *check_value(const char *value) {
    if (!*value) return "it is empty; put the secret there";
    if (strlen(value) > MAX_SECRET_BYTES) return "it is longer than 8192 bytes, which no header carries";
    for (const char *at = value; *at; at++)
        if (!isascii(*at) || iscntrl(*at))
            return "a header carries only one line of printable ASCII; give the secret alone";
    return NULL;
}

static const struct rule *stated_file(const struct document *effective, const char *name,
                                      struct diagnostics *found) {
    const struct rule *first = NULL;
    EACH (rule, &effective->lists[LIST_SECRET_FILES].rules) {
        if (!text_equal(rule->value, name)) continue;
        if (first)
            diagnose_error(found, &rule->origin, "%s comes from another file at %s; make them agree", name,
                           origin_text(&first->origin));
        first = rule;
    }
    return first;
}

/* A file is rotated in place, or by a symlink such as the kubelet's ..data, whose versions lie beside it. */
static const char *rotation_directory(const struct resolved_path *resolved) {
    const char *beside_link =
        resolved->links.count ? path_parent(resolved->links.items[resolved->links.count - 1].path) : NULL;
    return beside_link && beside_link[1] && path_within(resolved->path, beside_link)
               ? beside_link
               : path_parent(resolved->path);
}

/* Whoever can replace the file must not be able to have some other file sent as the secret. */
const char *secrets_read_again(const struct secret *secret, const char **value) {
    struct buffer content = {0};
    const struct resolved_path resolved = resolve_path(secret->file);
    if (!resolved.mode) return strerror(resolved.errnum);
    if (!path_within(resolved.path, secret->within))
        return text_format("it now leads out of %s; put it back, or restart the proxy", secret->within);
    SCOPED_FD file = fd_open_exact(AT_FDCWD, resolved.path);
    if (file < 0 || !file_read(text_format("/proc/self/fd/%d", file), (size_t)MAX_SECRET_BYTES * 4, &content))
        return errno == EFBIG    ? TOO_LARGE
               : errno == EINVAL ? "it is no longer a regular file"
                                 : strerror(errno);
    const char *text = text_from_utf8(buffer_text(&content), content.length);
    return text ? check_value(*value = text_trim(text)) : NOT_UTF8;
}

/* NULL if there is none, or if `found` gained an error. */
static const char *fetch_value(const struct document *effective, const struct host_env *host_env,
                               const struct rule *binding, struct secret *secret, struct diagnostics *found) {
    const char *name = binding->variable, *path = secrets_named_file(host_env, name), *problem = NULL;
    const struct rule *stated = stated_file(effective, name, found);
    char *variable = (char *)host_env_getenv(host_env, name);
    const char *value = variable ? text_format("%s", variable) : NULL, *source = text_format("$%s", name);
    if (variable) explicit_bzero(variable, strlen(variable));
    if (stated && !stated->place->mode && binding->optional) return NULL;
    if (stated || (path && !value)) {
        struct resolved_path resolved = stated ? *stated->place : resolve_path(path);
        source = stated ? stated->text : path;
        problem = read_file(effective, &resolved, &value);
        if (S_ISREG(resolved.mode)) {
            secret->file = stated ? stated->unresolved : path;
            secret->within = rotation_directory(&resolved);
        }
    }
    if (!problem && value) problem = check_value(value = text_trim(value));
    if (problem) diagnose_error(found, NULL, "cannot take the secret %s from %s: %s", name, source, problem);
    return problem ? NULL : value;
}

/* Claude Code asks before it uses a key whose last 20 characters are new to it. */
static const char *make_placeholder(struct diagnostics *found) {
    const char *random = random_hex(PLACEHOLDER_DIGITS);
    if (!random) diagnose_error(found, NULL, "cannot make a placeholder: %s", strerror(errno));
    return text_format(PLACEHOLDER_START "%s" PLACEHOLDER_END, random ? random : "");
}

bool secrets_is_placeholder(const char *text) {
    const char *digits = text_after(text, PLACEHOLDER_START);
    return digits && strspn(digits, "0123456789abcdef") == PLACEHOLDER_DIGITS &&
           text_equal(digits + PLACEHOLDER_DIGITS, PLACEHOLDER_END);
}

/* A bundle that is there but cannot be used is an error, since the next one may trust other authorities. */
static bool fetch_system_roots(struct secrets *out, struct diagnostics *found) {
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                          "/etc/ssl/cert.pem"};
    for (size_t i = 0; i < COUNT(bundles) && !out->system_bundle; i++) {
        if (pem_read(bundles[i], &out->system_roots)) {
            out->system_bundle = resolve_path(bundles[i]).path;
        } else if (errno != ENOENT && errno != ENOTDIR && errno != EACCES) {
            diagnose_error(found, NULL, "cannot read the system's certificates, %s: %s", bundles[i],
                           pem_problem(errno, "correct it, or reinstall ca-certificates"));
            return false;
        }
    }
    return true;
}

void secrets_fetch_roots(const struct host_env *host_env, struct secrets *out, struct diagnostics *found) {
    const char *named = secrets_roots_file(host_env);
    if (!fetch_system_roots(out, found)) return;
    if (named && !pem_read(named, &out->operator_roots))
        diagnose_error(found, NULL, "cannot read $SSL_CERT_FILE, %s: %s", named,
                       pem_problem(errno, "correct it, or unset it"));
    else if (named && !out->operator_roots.count)
        diagnose_error(found, NULL, "$SSL_CERT_FILE, %s, holds no PEM certificate; correct it, or unset it",
                       named);
    else if (!named && !out->system_roots.count)
        diagnose_error(found, NULL,
                       "there are no certificates to verify a brokered or ruled host against; install "
                       "ca-certificates, or set "
                       "SSL_CERT_FILE");
}

void secrets_fetch(const struct document *effective, const struct host_env *host_env, struct secrets *out,
                   struct diagnostics *found) {
    const rules *bindings = &effective->lists[LIST_BROKERED].rules;
    if (bindings->count && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        diagnose_error(found, NULL, "cannot keep secrets out of core dumps: %s", strerror(errno));
    EACH (binding, bindings) {
        /* The list is sorted. */
        if (binding > bindings->items && text_equal(binding[-1].variable, binding->variable)) continue;
        struct secret secret = {.name = binding->variable};
        secret.value = fetch_value(effective, host_env, binding, &secret, found);
        if (!secret.value) continue;
        secret.placeholder = make_placeholder(found);
        PUSH(&out->found, secret);
    }
    if (out->found.count || network_of(effective).rules.count) secrets_fetch_roots(host_env, out, found);
}
