#include "backends/common/baseline.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/toolchains.h"

#include <fcntl.h>

const char *const baseline_devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                        "/dev/urandom", "/dev/tty",  NULL};

/* Left out on purpose: whatever may hold a token or a key, such as gitconfig, npmrc, pip.conf, environment,
 * profile.d and ssl/private. */
static const char *const vetted[] = {"alternatives",
                                     "ld.so.cache",
                                     "ld-musl-x86_64.path",
                                     "ld-musl-aarch64.path",
                                     "passwd",
                                     "group",
                                     "localtime",
                                     "os-release",
                                     "services",
                                     "protocols",
                                     "mime.types",
                                     "fonts",
                                     "java-openjdk",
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

static void add_path(resolved_paths *found, const char *path) {
    struct resolved_path resolved = resolve_path(path);
    if (resolved.mode) PUSH(found, resolved);
}

/* Debian keeps a runtime's settings in /etc, under the name of its directory less the architecture. */
static void add_java_settings(resolved_paths *found) {
    strings names = {0}, settings = {0};
    if (!directory_names("/usr/lib/jvm", SIZE_MAX, &names)) return;
    EACH (name, &names) {
        const char *maker = text_after(*name, "java-") ? strstr(*name, "-openjdk") : NULL;
        if (maker) PUSH(&settings, text_format("/etc/%.*s-openjdk", (int)(maker - *name), *name));
    }
    strings_sort_unique(&settings);
    EACH (path, &settings) add_path(found, *path);
}

resolved_paths baseline_paths(bool interactive) {
    resolved_paths found = {0};
    for (const char *const *directory = system_directories; *directory; directory++)
        add_path(&found, *directory);
    /* Runtimes size their thread pools from it. */
    add_path(&found, "/sys/devices/system/cpu");
    for (size_t i = 0; i < COUNT(for_terminals) && interactive; i++) add_path(&found, for_terminals[i]);
    SCOPED_FD etc = fd_open_exact(AT_FDCWD, "/etc");
    for (const char *const *name = vetted; *name; name++) {
        struct resolved_path resolved = resolve_path_in(etc, "/etc", *name);
        if (resolved.mode) PUSH(&found, resolved);
    }
    add_java_settings(&found);
    return found;
}
