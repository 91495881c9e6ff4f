#include "backends/common/trust.h"

#include "backends/common/keystore.h"
#include "backends/common/user_authorities.h"
#include "base/format/pem.h"
#include "base/os/path_search.h"
#include "base/path.h"
#include "policy/lower/environment.h"

#include <errno.h>

const char *const trust_file_names[] = {TRUST_FILES(AS_TOKEN)};

static const struct {
    const char *name;
    enum trust_file file;
} variables[] = {
    {"SSL_CERT_FILE", TRUST_BUNDLE},  {"CURL_CA_BUNDLE", TRUST_BUNDLE},
    {"GIT_SSL_CAINFO", TRUST_BUNDLE}, {"REQUESTS_CA_BUNDLE", TRUST_BUNDLE},
    {"PIP_CERT", TRUST_BUNDLE},       {"CARGO_HTTP_CAINFO", TRUST_BUNDLE},
    {"AWS_CA_BUNDLE", TRUST_BUNDLE},  {"NODE_EXTRA_CA_CERTS", TRUST_EXTRA},
    {"DENO_CERT", TRUST_EXTRA},       {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", TRUST_BUNDLE},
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
    const char *path = home ? resolve_path(path_join(home, "lib/security/cacerts")).path : NULL;
    struct bytes content;
    /* In a writable grant it could be a symlink to any keystore, such as one that holds private keys. */
    if (!path || spec_access(&spec->files, home) == ACCESS_WRITE || !text_equal(path_name(path), "cacerts"))
        return true;
    if (!user_authorities_read_store(spec, path, &content))
        return errno != EFBIG || error_set(err, 0, "Java's trust store %s: %s", path,
                                           pem_problem(errno, "remove certificates from it"));
    trust->java_store = path;
    if (keystore_is_one(content)) trust->java_entries = content;
    keystore_certificates(content, &trust->java_roots);
    return true;
}

/* Ours has to replace a store that Java's options name, so it takes over what that one holds. */
static void read_named_java_stores(const struct spec *spec, struct trust *trust) {
    const strings paths = user_authorities_java_stores(&spec->environment);
    struct bytes content;
    EACH (path, &paths) {
        if (!user_authorities_read_store(spec, *path, &content)) continue;
        keystore_certificates(content, &trust->java_roots);
        trust->java_entries = (struct bytes){0};
    }
}

/* trust_announce overrides the variables and the settings, so their certificates are copied into our files.
 */
bool trust_gather(const struct spec *spec, struct trust **out, struct error *err) {
    struct trust *trust = *out = NEW(struct trust);
    struct user_authorities named = {0};
    trust->roots = spec->secrets->system_roots;
    EACH (block, &spec->secrets->operator_roots) PUSH(&named.all, *block);
    for (size_t i = 0; i < COUNT(variables); i++) {
        const struct named_authority variable = {text_format("$%s", variables[i].name),
                                                 .value =
                                                     environment_get(&spec->environment, variables[i].name)};
        if (variable.value && *variable.value && !user_authorities_add(spec, &variable, &named, err))
            return false;
    }
    EACH (setting, &spec->authorities)
        if (!user_authorities_add(spec, setting, &named, err)) return false;
    strings_sort_unique(&named.all);
    EACH (block, &named.all)
        if (!strings_contain(&trust->roots, *block)) PUSH(&trust->extra, *block);
    trust->unchangeable = named.unchangeable;
    if (!find_java_store(spec, trust, err)) return false;
    read_named_java_stores(spec, trust);
    return true;
}

static strings united(const strings *const *lists, size_t count) {
    strings all = {0};
    for (size_t i = 0; i < count; i++)
        EACH (block, lists[i]) PUSH(&all, *block);
    strings_sort_unique(&all);
    return all;
}

/* With no secret to send, the proxy stands in for the job's tools, and trusts whatever one of them would. */
strings trust_roots_for_proxy(const struct trust *trust, const struct network_spec *network) {
    const strings *const of_tools[] = {&trust->roots, &trust->extra, &trust->java_roots},
                         *const for_secrets[] = {&network->roots, &trust->unchangeable};
    if (!network->rules.count) return network->roots;
    return network->bindings.count ? united(for_secrets, COUNT(for_secrets))
                                   : united(of_tools, COUNT(of_tools));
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
    const strings *const for_java[] = {&all, &trust->java_roots};
    const strings added = trust->java_entries.length ? extra : united(for_java, COUNT(for_java));
    trust->files[TRUST_JAVA] = keystore_extend(trust->java_entries, &added);
}

/* _JAVA_OPTIONS outranks the command line, where Maven and Gradle put the options of their variables. */
static void announce_to_java(const char *store, bool java_covered, strings *environment) {
    bool is_named = user_authorities_java_stores(environment).count;
    const char *name = is_named ? "_JAVA_OPTIONS" : "JAVA_TOOL_OPTIONS",
               *old = environment_get(environment, name);
    if (java_covered && !is_named) return;
    environment_set(
        environment, name,
        text_format("%s%s" JAVA_STORE_OPTION "%s%s", old ? old : "", old ? " " : "", text_for_shell(store),
                    is_named
                        ? " -Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStorePassword=changeit"
                        : ""));
}

void trust_announce(const struct spec *spec, const char *directory, bool java_covered, strings *environment) {
    EACH (binding, &spec->network.bindings)
        if (*binding->name) environment_set(environment, binding->name, binding->placeholder);
    EACH (setting, &spec->authorities)
        if (setting->override)
            environment_set(environment, setting->override,
                            path_join(directory, trust_file_names[TRUST_BUNDLE]));
    for (size_t i = 0; i < COUNT(variables); i++)
        environment_set(environment, variables[i].name,
                        path_join(directory, trust_file_names[variables[i].file]));
    announce_to_java(path_join(directory, trust_file_names[TRUST_JAVA]), java_covered, environment);
}

void trust_offer_brokering(struct capabilities *capabilities, const char *problem) {
    static const enum control controls[] = {CONTROL_BROKERED, CONTROL_CREDENTIAL_BROKER};
    for (size_t i = 0; i < COUNT(controls); i++) capabilities_offer(capabilities, controls[i], problem);
}

static void note_unread_java_stores(const struct spec *spec, struct capabilities *capabilities) {
    const strings paths = user_authorities_java_stores(&spec->environment);
    EACH (path, &paths) {
        struct bytes content;
        strings blocks = {0};
        if (user_authorities_read_store(spec, *path, &content)) keystore_certificates(content, &blocks);
        if (!blocks.count)
            notes_add(&capabilities->limitations, DOMAIN_EGRESS,
                      "Java's trust store %s is replaced, and is encrypted or cannot be read; convert it to "
                      "JKS, or "
                      "name its authorities in SSL_CERT_FILE",
                      *path);
    }
}

void trust_narrow(const struct spec *spec, struct capabilities *capabilities) {
    if (network_intercepts_any(&spec->network)) note_unread_java_stores(spec, capabilities);
    if (spec->network.bindings.count)
        notes_add(&capabilities->limitations, DOMAIN_CREDENTIAL,
                  "the job can use a brokered secret at its host; replies are masked, unless that host "
                  "splits the secret or gives it an unusual encoding");
}
