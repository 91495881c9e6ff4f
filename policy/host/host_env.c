#include "policy/host/host_env.h"

#include "base/path.h"

const char *host_env_getenv(const struct host_env *host_env, const char *name) {
    for (char *const *entry = host_env->environment; entry && *entry; entry++) {
        const char *rest = text_after(*entry, name);
        if (rest && *rest == '=') return rest[1] ? rest + 1 : NULL;
    }
    return NULL;
}

bool host_env_holds_a_home(const struct host_env *host_env, const char *path) {
    static const char *const collections[] = {"/home", "/var/home", NULL};
    if (host_env->real_home && path_within(host_env->real_home, path)) return true;
    return text_equal(path, "/") || text_equal(path, "/root") || words_find(collections, path) >= 0 ||
           words_find(collections, path_parent(path)) >= 0;
}

const char *host_env_path(const struct host_env *host_env, const char *base, const char *path) {
    if (!text_equal(path, "~") && !text_after(path, "~/")) return path_join(base, path);
    return host_env->home ? path_join(host_env->home, path + 1 + strspn(path + 1, "/")) : NULL;
}
