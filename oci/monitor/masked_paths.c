#include "oci/monitor/masked_paths.h"

#include "base/path.h"

/* A real path of the host's, and where the container sees it. */
struct bind_mount {
    const char *source, *destination;
};
typedef VEC(struct bind_mount) bind_mounts;

static bool is_bind(struct json_object *mount) {
    struct json_object *options = json_at(mount, "options");
    EACH_JSON (option, options)
        if (json_is(option, "", "bind") || json_is(option, "", "rbind")) return true;
    return json_is(mount, "type", "bind");
}

static bind_mounts find_bind_mounts(struct json_object *config, const char *bundle) {
    struct json_object *mounts = json_at(config, "mounts");
    const char *root = config_root(config, bundle);
    bind_mounts all = {0};
    if (root) PUSH(&all, (struct bind_mount){root, "/"});
    EACH_JSON (mount, mounts) {
        const char *source = json_text_at(mount, "source"), *destination = json_text_at(mount, "destination");
        if (source && destination && is_bind(mount) && !config_is_our_mount(mount))
            PUSH(&all, (struct bind_mount){resolve_path(path_join(bundle, source)).path,
                                           path_join("/", destination)});
    }
    return all;
}

/* Adds each path in the container at which the host's `path`, or a part of it, can be seen. */
static void locate(const bind_mounts *all, const char *path, strings *out) {
    const char *real = resolve_path(path).path;
    EACH (bind, all) {
        if (path_within(bind->source, real))
            PUSH(out, bind->destination);
        else if (path_within(real, bind->source))
            PUSH(out, path_clean(text_format("%s/%s", bind->destination, real + strlen(bind->source))));
    }
}

void masked_paths_find(const struct view *view, const struct settings *settings, struct guest_setup *out) {
    const bind_mounts binds = find_bind_mounts(view->config, view->bundle);
    EACH (file, &view->policy->lists[LIST_SECRET_FILES].rules) locate(&binds, file->text, &out->masked);
    EACH (binding, &view->policy->lists[LIST_BROKERED].rules) {
        const char *named = secrets_named_file(&settings->host_env, binding->variable);
        if (named) locate(&binds, named, &out->masked);
    }
    locate(&binds, settings->host_env.state, &out->masked);
    if (settings->sign_key) locate(&binds, settings->sign_key, &out->masked);
    locate(&binds, settings->policies, &out->protected);
    locate(&binds, "/etc/aasm", &out->protected);
    EACH (program, &settings->host_env.programs) locate(&binds, *program, &out->protected);
}
