#include "oci/monitor/masked_paths.h"

#include "base/path.h"

/* A real path of the host's, and where the container sees it. */
struct window {
    const char *source, *destination;
};
typedef VEC(struct window) windows;

static bool is_bind(struct json_object *mount) {
    struct json_object *options = document_at(mount, "options");
    EACH_JSON (option, options)
        if (document_is(option, "", "bind") || document_is(option, "", "rbind")) return true;
    return document_is(mount, "type", "bind");
}

static windows find_windows(struct json_object *config, const char *bundle) {
    struct json_object *mounts = document_at(config, "mounts");
    const char *root = config_root(config, bundle);
    windows all = {0};
    if (root) PUSH(&all, (struct window){root, "/"});
    EACH_JSON (mount, mounts) {
        const char *source = document_text(mount, "source"),
                   *destination = document_text(mount, "destination");
        if (source && destination && is_bind(mount) && !config_is_our_mount(mount))
            PUSH(&all,
                 (struct window){place_resolve(path_join(bundle, source)).path, path_join("/", destination)});
    }
    return all;
}

/* Adds each place in the container at which the host's `path`, or a part of it, can be seen. */
static void locate(const windows *all, const char *path, strings *out) {
    const char *real = place_resolve(path).path;
    EACH (window, all) {
        if (path_within(window->source, real))
            PUSH(out, window->destination);
        else if (path_within(real, window->source))
            PUSH(out, path_clean(text_format("%s/%s", window->destination, real + strlen(window->source))));
    }
}

void exposure_find(const struct view *view, const struct settings *settings, struct briefing *out) {
    const windows shown = find_windows(view->config, view->bundle);
    EACH (file, &view->policy->lists[LIST_SECRET_FILES].rules) locate(&shown, file->text, &out->hidden);
    EACH (binding, &view->policy->lists[LIST_BROKERED].rules) {
        const char *named = secrets_named_file(&settings->site, binding->variable);
        if (named) locate(&shown, named, &out->hidden);
    }
    locate(&shown, settings->site.state, &out->hidden);
    locate(&shown, settings->policies, &out->protected);
    locate(&shown, "/etc/aasm", &out->protected);
    EACH (program, &settings->site.programs) locate(&shown, *program, &out->protected);
}
