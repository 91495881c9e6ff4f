#include "policy/host/host_env.h"

#include "base/path.h"

const char *site_getenv(const struct site *site, const char *name) {
    for (char *const *entry = site->environment; entry && *entry; entry++) {
        const char *rest = text_after(*entry, name);
        if (rest && *rest == '=') return rest[1] ? rest + 1 : NULL;
    }
    return NULL;
}

bool site_holds_a_home(const struct site *site, const char *path) {
    static const char *const collections[] = {"/home", "/var/home", NULL};
    if (site->real_home && path_within(site->real_home, path)) return true;
    return text_equal(path, "/") || text_equal(path, "/root") || words_find(collections, path) >= 0 ||
           words_find(collections, path_parent(path)) >= 0;
}

const char *site_path(const struct site *site, const char *base, const char *path) {
    if (!text_equal(path, "~") && !text_after(path, "~/")) return path_join(base, path);
    return site->home ? path_join(site->home, path + 1 + strspn(path + 1, "/")) : NULL;
}
