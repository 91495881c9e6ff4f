#include "backends/common/trust.h"

#include "backends/common/keystore.h"
#include "base/fd.h"
#include "base/format/pem.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/lower/environment.h"

#include <fcntl.h>

const char *const trust_file_names[] = {TRUST_FILES(AS_TOKEN)};

static const struct {
    const char *name;
    enum trust_file file;
} variables[] = {
    {"SSL_CERT_FILE", TRUST_BUNDLE},  {"CURL_CA_BUNDLE", TRUST_BUNDLE},
    {"GIT_SSL_CAINFO", TRUST_BUNDLE}, {"REQUESTS_CA_BUNDLE", TRUST_BUNDLE},
    {"PIP_CERT", TRUST_BUNDLE},       {"CARGO_HTTP_CAINFO", TRUST_BUNDLE},
    {"AWS_CA_BUNDLE", TRUST_BUNDLE},  {"NODE_EXTRA_CA_CERTS", TRUST_EXTRA},
    {"DENO_CERT", TRUST_EXTRA},
};

static const char *java_home(const struct spec *spec) {
    const char *named = environment_get(&spec->environment, "JAVA_HOME");
    const char *java = path_search(environment_get(&spec->environment, "PATH"), NULL, "java");
    if (!java) return NULL;
    const char *home = path_parent(path_parent(resolve_path(java).path));
    /* If JAVA_HOME names another Java, the program may use either, and their trust stores differ. */
    return !named || (*named == '/' && text_equal(resolve_path(named).path, home)) ? home : NULL;
}

static bool find_java_store(const struct spec *spec, struct trust *trust, struct error *err) {
    const char *home = java_home(spec);
    struct resolved_path keystore =
        home ? resolve_path(path_join(home, "lib/security/cacerts")) : (struct resolved_path){0};
    struct buffer content = {0};
    /* In a writable grant it could be a symlink to any keystore, such as one that holds private keys. */
    if (!S_ISREG(keystore.mode) || spec_access(&spec->files, keystore.path) == ACCESS_DENIED ||
        spec_access(&spec->files, home) == ACCESS_WRITE || !text_equal(path_name(keystore.path), "cacerts"))
        return true;
    SCOPED_FD fd = open(keystore.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, MAX_PEM_BYTES, &content))
        return errno != EFBIG || error_set(err, 0, "Java's trust store %s: %s", keystore.path,
                                           pem_problem(errno, "remove certificates from it"));
    trust->java_store = keystore.path;
    if (keystore_is_one((struct bytes){content.data, content.length}))
        trust->java_entries = (struct bytes){content.data, content.length};
    return true;
}

/* A file that is missing or unreadable is ignored, since the program could not have used it either. */
static bool read_named_file(const struct spec *spec, const char *variable, strings *out, struct error *err) {
    const char *value = environment_get(&spec->environment, variable);
    if (!value) return true;
    const struct resolved_path file = resolve_path(path_join(spec->workdir.path, value));
    if (!S_ISREG(file.mode) || spec_access(&spec->files, file.path) == ACCESS_DENIED) return true;
    if (pem_read(file.path, out) || (errno != EILSEQ && errno != EFBIG)) return true;
    return error_set(err, 0, "$%s, %s: %s", variable, file.path,
                     pem_problem(errno, "correct it, or unset it"));
}

/* trust_announce overrides the variables, so their certificates are copied into our files. */
bool trust_gather(const struct spec *spec, struct trust **out, struct error *err) {
    struct trust *trust = *out = NEW(struct trust);
    strings named = {0};
    trust->roots = spec->secrets->system_roots;
    EACH (block, &spec->secrets->operator_roots) PUSH(&named, *block);
    for (size_t i = 0; i < COUNT(variables); i++)
        if (!read_named_file(spec, variables[i].name, &named, err)) return false;
    strings_sort_unique(&named);
    EACH (block, &named)
        if (!strings_contain(&trust->roots, *block)) PUSH(&trust->extra, *block);
    return find_java_store(spec, trust, err);
}

static struct bytes joined(const strings *blocks) {
    const char *text = strings_join(blocks, "");
    return (struct bytes){text, strlen(text)};
}

void trust_complete(struct trust *trust, const char *authority) {
    strings extra = {0}, all = {0};
    PUSH(&extra, authority);
    EACH (block, &trust->extra) PUSH(&extra, *block);
    EACH (block, &extra) PUSH(&all, *block);
    EACH (block, &trust->roots) PUSH(&all, *block);
    trust->files[TRUST_BUNDLE] = joined(&all);
    trust->files[TRUST_EXTRA] = joined(&extra);
    trust->files[TRUST_JAVA] =
        keystore_extend(trust->java_entries, trust->java_entries.length ? &extra : &all);
}

void trust_announce(const struct spec *spec, const char *directory, bool java_covered, strings *environment) {
    const char *options = environment_get(environment, "JAVA_TOOL_OPTIONS");
    EACH (binding, &spec->network.bindings)
        if (*binding->name) environment_set(environment, binding->name, binding->placeholder);
    for (size_t i = 0; i < COUNT(variables); i++)
        environment_set(environment, variables[i].name,
                        path_join(directory, trust_file_names[variables[i].file]));
    if (!java_covered)
        environment_set(environment, "JAVA_TOOL_OPTIONS",
                        text_format("-Djavax.net.ssl.trustStore=%s%s%s",
                                    text_for_shell(path_join(directory, trust_file_names[TRUST_JAVA])),
                                    options ? " " : "", options ? options : ""));
}

void trust_offer_brokering(struct capabilities *capabilities, const char *problem) {
    static const enum control controls[] = {CONTROL_BROKERED, CONTROL_CREDENTIAL_BROKER};
    for (size_t i = 0; i < COUNT(controls); i++) capabilities_offer(capabilities, controls[i], problem);
}

void trust_narrow(const struct spec *spec, struct capabilities *capabilities) {
    if (spec->network.bindings.count)
        notes_add(
            &capabilities->limitations, DOMAIN_CREDENTIAL,
            "the tree can use a brokered secret at its host, and learns it if that host echoes it back");
}
