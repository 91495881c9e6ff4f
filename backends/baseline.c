#include "backends/baseline.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/toolchains.h"

enum { MAX_ETC_ENTRIES = 8192 };

const char *const baseline_devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                        "/dev/urandom", "/dev/tty",  NULL};

/* Left out on purpose: whatever may hold a token or a key, such as gitconfig, npmrc, pip.conf, environment,
 * profile.d and ssl/private. A name that ends in * is a prefix. */
static const char *const vetted[] = {"alternatives",
                                     "ld.so.cache",
                                     "ld-musl-*",
                                     "passwd",
                                     "group",
                                     "localtime",
                                     "os-release",
                                     "services",
                                     "protocols",
                                     "mime.types",
                                     "fonts",
                                     "java-*",
                                     "crypto-policies",
                                     "ssh/ssh_known_hosts",
                                     "ssl/certs",
                                     "ssl/cert.pem",
                                     "ssl/openssl.cnf",
                                     "pki/tls/certs",
                                     "pki/tls/openssl.cnf",
                                     "pki/ca-trust",
                                     "ca-certificates/extracted",
                                     "maven/m2.conf",
                                     "maven/logging",
                                     NULL};

static const char *const for_terminals[] = {"/etc/bash.bashrc",    "/etc/inputrc", "/etc/terminfo",
                                            "/etc/manpath.config", "/etc/groff",   "/etc/vim"};

static void add_place(places *found, const char *path) {
    struct place place = place_resolve(path);
    if (place.mode) PUSH(found, place);
}

static void add_vetted(places *found, const char *name) {
    for (const char *const *entry = vetted; *entry; entry++) {
        size_t length = strcspn(*entry, "*/");
        if (strncmp(name, *entry, length) != 0) continue;
        if ((*entry)[length] == '*')
            add_place(found, path_join("/etc", name));
        else if (!name[length])
            add_place(found, path_join("/etc", *entry));
    }
}

places baseline_places(bool interactive) {
    places found = {0};
    strings names = {0};
    for (const char *const *directory = system_directories; *directory; directory++)
        add_place(&found, *directory);
    /* Runtimes size their thread pools from it. */
    add_place(&found, "/sys/devices/system/cpu");
    for (size_t i = 0; i < COUNT(for_terminals) && interactive; i++) add_place(&found, for_terminals[i]);
    if (directory_names("/etc", MAX_ETC_ENTRIES, &names))
        EACH (name, &names) add_vetted(&found, *name);
    return found;
}
