#include "runner/context.h"

#include "backends/backend.h"
#include "backends/changes/git_client.h"
#include "base/fd.h"
#include "base/os/install.h"
#include "base/path.h"
#include "policy/host/project.h"
#include "runner/attestation/signature.h"
#include "runner/cli/jq.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/random.h>

/* Reads /etc/passwd directly: NSS modules are slow to load, and a static program cannot load them. */
static const struct passwd *find_user(uid_t uid) {
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *user = NULL;
    while (file && (user = fgetpwent(file)) && user->pw_uid != uid) continue;
    if (file) fclose(file);
    return user;
}

gid_t context_group_of(uid_t uid) {
    const struct passwd *user = find_user(uid);
    return user ? user->pw_gid : uid;
}

struct account context_account(void) {
    return (struct account){.uid = geteuid(), .gid = getegid()};
}

const char *context_home_of(uid_t uid) {
    const struct passwd *user = find_user(uid);
    return user && *user->pw_dir == '/' ? path_clean(user->pw_dir) : NULL;
}

static const char *find_home(const struct host_env *host_env) {
    const char *home = host_env_getenv(host_env, "HOME");
    return home && *home == '/' ? path_clean(home) : context_home_of(geteuid());
}

struct host_env context_host_env(void) {
    char *cwd = getcwd(NULL, 0);
    struct host_env host_env = {.environment = environ, .programs = backend_programs()};
    host_env.cwd = cwd ? path_clean(cwd) : "";
    free(cwd);
    host_env.home = find_home(&host_env);
    host_env.real_home = host_env.home ? resolve_path(host_env.home).path : NULL;
    const char *state = host_env_getenv(&host_env, "AASM_STATE_DIR");
    host_env.state = host_env_path(&host_env, host_env.cwd, state ? state : "~/.aasm");
    if (*install_executable()) PUSH(&host_env.programs, install_executable());
    PUSH(&host_env.programs, jq_program());
    PUSH(&host_env.programs, git_client_program());
    PUSH(&host_env.programs, signature_program());
    PUSH(&host_env.programs, install_path("bin/aasm"));
    PUSH(&host_env.programs, install_path("bin/aasm-run"));
    PUSH(&host_env.programs, install_path("bin/aasm-oci"));
    PUSH(&host_env.programs, install_path("libexec/aasm/aasm-github"));
    return host_env;
}

bool context_settle_workdir(struct host_env *host_env, const char *asked, struct error *err) {
    if (!*host_env->cwd)
        return error_set(err, 0, "the current directory has been deleted; change to one that exists");
    const char *path = asked ? host_env_path(host_env, host_env->cwd, asked) : host_env->cwd,
               *logical = host_env_getenv(host_env, "PWD");
    if (!path) return error_set(err, 0, "--workdir %s needs a home directory; set HOME", asked);
    host_env->workdir = resolve_path(path);
    host_env->workdir_named = asked;
    if (!S_ISDIR(host_env->workdir.mode))
        return error_set(err, host_env->workdir.mode ? ENOTDIR : host_env->workdir.errnum,
                         "the working directory %s", path);
    host_env->project = asked ? NULL : project_find(host_env);
    /* The shell's spelling may pass through symlinks, and arguments built from $PWD need those inside. */
    if (!asked && logical && *logical == '/' && !text_equal(logical, path)) {
        struct resolved_path spelt = resolve_path(logical);
        if (spelt.mode && text_equal(spelt.path, host_env->workdir.path)) host_env->workdir = spelt;
    }
    return true;
}

static const char *uuid_from(unsigned char bytes[16], const char *prefix) {
    static const char digits[] = "0123456789abcdef";
    char text[37], *at = text;
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (int i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *at++ = '-';
        *at++ = digits[bytes[i] >> 4];
        *at++ = digits[bytes[i] & 0x0f];
    }
    *at = '\0';
    return text_format("%s%s", prefix, text);
}

bool context_mint_identity(struct identity *identity, bool dry_run, struct error *err) {
    unsigned char random[3][16];
    const char *prefix = dry_run ? "dry-run-" : "";
    if (getrandom(random, sizeof random, 0) != sizeof random) return error_set(err, errno, "getrandom");
    if (!identity->agent_id) identity->agent_id = uuid_from(random[0], prefix);
    identity->session_id = uuid_from(random[1], prefix);
    identity->trace_id = uuid_from(random[2], prefix);
    return true;
}
