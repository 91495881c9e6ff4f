#include "oci/runtime/settings.h"

#include "base/fd.h"
#include "base/format/digest.h"
#include "base/number.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "netns/addresses.h"
#include "runner/context.h"
#include "runner/state.h"

#include <fcntl.h>

#define PREFIX "--aasm-"

enum { MAX_MAP_BYTES = 16384 };

static bool read_option(const char *option, struct settings *out, struct error *err) {
    const char *value = strchr(option, '=');
    const char **field = text_after(option, "policy-dir=")     ? &out->policies
                         : text_after(option, "state-dir=")    ? &out->host_env.state
                         : text_after(option, "sign-key=")     ? &out->sign_key
                         : text_after(option, "runtime-root=") ? &out->runtime_root
                         : text_after(option, "exec-socket=")  ? &out->exec_socket
                         : text_after(option, "refusal=")      ? &out->refusal
                         : text_after(option, "runtime=")      ? &out->runtime
                                                               : NULL;
    if (text_equal(option, "help")) return out->help = true;
    if (!field || !value[1])
        return error_set(err, 0,
                         "unknown or empty option " PREFIX
                         "%.80s; a value follows \"=\", and \"aasm-oci --aasm-help\" lists them",
                         option);
    *field = value + 1;
    return true;
}

/* Rootless podman gives a hook no environment, and runs it as root of a user namespace. */
static void find_outer_home(struct host_env *host_env) {
    const char *map = host_env_getenv(host_env, "HOME") || host_env_getenv(host_env, "AASM_STATE_DIR")
                          ? NULL
                          : file_text("/proc/self/uid_map", MAX_MAP_BYTES);
    strings fields = text_split(map ? map : "", ' ');
    uint64_t outer = 0;
    if (geteuid() || fields.count < 2 || !text_equal(fields.items[0], "0") ||
        !number_parse(fields.items[1], UINT32_MAX, &outer))
        return;
    host_env->home = context_home_of((uid_t)outer);
    host_env->state = host_env_path(host_env, "/", "~/.aasm");
}

bool settings_read(char **words, struct settings *out, strings *others, struct error *err) {
    *out = (struct settings){.host_env = context_host_env()};
    find_outer_home(&out->host_env);
    out->policies = host_env_getenv(&out->host_env, "AASM_OCI_POLICY_DIR");
    out->runtime = host_env_getenv(&out->host_env, "AASM_OCI_RUNTIME");
    out->sign_key = host_env_getenv(&out->host_env, "AASM_OCI_SIGN_KEY");
    for (bool ours = true; *words; words++) {
        const char *option = ours ? text_after(*words, PREFIX) : NULL;
        /* What follows these may be a container's own command. */
        ours &= !text_equal(*words, "exec") && !text_equal(*words, "--");
        if (option && !read_option(option, out, err)) return false;
        if (!option) PUSH(others, *words);
    }
    if (!*out->host_env.cwd) out->host_env.cwd = "/";
    out->host_env.workdir.path = out->host_env.cwd;
    out->policies = path_join(out->host_env.cwd, out->policies ? out->policies : "/etc/aasm/oci");
    if (out->sign_key && strstr(out->sign_key, "PRIVATE KEY-----"))
        return error_set(err, 0, "the signing key is given as text; give the path of its file");
    if (out->sign_key) out->sign_key = path_join(out->host_env.cwd, out->sign_key);
    if (out->host_env.state) out->host_env.state = path_join(out->host_env.cwd, out->host_env.state);
    return true;
}

strings settings_arguments(const struct settings *settings) {
    strings words = {0};
    PUSH(&words, text_format(PREFIX "policy-dir=%s", settings->policies));
    PUSH(&words, text_format(PREFIX "state-dir=%s", settings->host_env.state));
    if (settings->sign_key) PUSH(&words, text_format(PREFIX "sign-key=%s", settings->sign_key));
    if (settings->runtime_root) PUSH(&words, text_format(PREFIX "runtime-root=%s", settings->runtime_root));
    if (settings->exec_socket) PUSH(&words, text_format(PREFIX "exec-socket=%s", settings->exec_socket));
    if (settings->refusal) PUSH(&words, text_format(PREFIX "refusal=%s", settings->refusal));
    return words;
}

const char *settings_sockets(const struct settings *settings) {
    return path_join(settings->host_env.state, "monitors");
}

const char *settings_resolver(const struct settings *settings) {
    return path_join(settings_sockets(settings), "resolv.conf");
}

const char *settings_lock(const struct settings *settings, const char *id, const char *bundle) {
    return text_format("%s/monitor-%.32s.lock", settings->host_env.state,
                       digest_hex(text_format("%s\n%s", id, resolve_path(bundle).path)));
}

static bool make_sockets_directory(const char *path) {
    if (mkdir(path, 0711) < 0 && errno != EEXIST) return false;
    return chmod(path, 0711) == 0;
}

/* Written atomically, since another container may be starting. */
static bool write_resolver(const char *path) {
    struct atomic_file file = atomic_file_open(AT_FDCWD, path, 0644);
    bool written = atomic_file_write(&file, RESOLVER_SETTINGS) && fchmod(file.fd, 0644) == 0;
    return atomic_file_finish(&file, written);
}

/* Every user in a container needs access to the sockets and resolv.conf. On the host, the state directory's
 * mode keeps other users out. */
bool settings_prepare(const struct settings *settings, struct error *err) {
    if (!state_prepare(&settings->host_env))
        return error_set(err, 0,
                         "the state directory %s cannot be used; name one of your own with " PREFIX
                         "state-dir=DIR",
                         settings->host_env.state ? settings->host_env.state : "~/.aasm");
    const char *sockets = settings_sockets(settings), *resolver = settings_resolver(settings);
    if (access(resolver, F_OK) == 0) return true;
    if (!make_sockets_directory(sockets) || !write_resolver(resolver))
        return error_set(err, errno, "create %s", resolver);
    return true;
}
