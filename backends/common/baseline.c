#include "backends/common/baseline.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/host/system_directories.h"

#include <fcntl.h>
#include <limits.h>

const char *const baseline_devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                        "/dev/urandom", "/dev/tty",  NULL};

/* Left out on purpose: whatever often holds a token or a key, such as gitconfig, npmrc, pip.conf, gemrc,
 * wgetrc, environment, profile.d, ssl/private, maven/settings.xml, perl/CPAN, R/Renviron.site,
 * chromium/policies and PHP's settings for servers. Names are separated by spaces. */
static const struct vetted {
    const char *directory, *names;
} vetted[] = {
    {"/etc", "alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-x86_64.path ld-musl-aarch64.path "
             "passwd group localtime timezone locale.alias gai.conf services protocols "
             "os-release lsb-release debian_version mime.types magic papersize crypto-policies "
             "fonts xml manpath.config man_db.conf groff texmf chromium.d gdb ImageMagick-6 ImageMagick-7 "
             "java-openjdk groovy dotnet"},
    {"/etc/R", "Makeconf Renviron ldpaths repositories"},
    {"/etc/ca-certificates", "extracted"},
    {"/etc/dpkg", "origins"},
    {"/etc/gnutls", "config"},
    {"/etc/maven", "m2.conf logging toolchains.xml"},
    {"/etc/perl", "XML"},
    {"/etc/pki", "tls/certs tls/openssl.cnf ca-trust"},
    {"/etc/ssh", "ssh_known_hosts"},
    {"/etc/ssl", "certs cert.pem openssl.cnf"},
    /* Parts of packages that Debian generates or installs outside /usr. */
    {"/var/lib", "texmf ghostscript gems ghc"},
};

static const struct vetted for_terminals = {"/etc", "bash.bashrc inputrc terminfo vim"};

static void add_path(resolved_paths *found, const char *path) {
    struct resolved_path resolved = resolve_path(path);
    if (resolved.mode) PUSH(found, resolved);
}

static void add_vetted(resolved_paths *found, struct vetted group) {
    SCOPED_FD fd = fd_open_exact(AT_FDCWD, group.directory);
    if (fd < 0 && errno == ENOENT) return;
    const strings names = text_split(group.names, ' ');
    EACH (name, &names) {
        struct resolved_path resolved = resolve_path_in(fd, group.directory, *name);
        if (resolved.mode) PUSH(found, resolved);
    }
}

/* They load its extensions. */
static void add_php_settings(resolved_paths *found) {
    strings versions = {0};
    if (!directory_names("/etc/php", SIZE_MAX, &versions)) return;
    EACH (version, &versions)
        add_vetted(found, (struct vetted){path_join("/etc/php", *version), "cli mods-available"});
}

static void add_python_settings(resolved_paths *found) {
    char name[NAME_MAX] = "";
    if (readlink("/usr/bin/python3", name, sizeof name - 1) > 0 && text_after(path_name(name), "python3."))
        add_path(found, path_join("/etc", path_name(name)));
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
    for (size_t i = 0; i < COUNT(vetted); i++) add_vetted(&found, vetted[i]);
    if (interactive) add_vetted(&found, for_terminals);
    add_php_settings(&found);
    add_python_settings(&found);
    add_java_settings(&found);
    return found;
}
