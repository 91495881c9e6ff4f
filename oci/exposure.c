#include "oci/exposure.h"

#include "base/path.h"

static bool is_bind(struct json_object *mount) {
    struct json_object *options = document_at(mount, "options");
    EACH_JSON (option, options)
        if (document_is(option, "", "bind") || document_is(option, "", "rbind")) return true;
    return document_is(mount, "type", "bind");
}

windows exposure_windows(struct json_object *config, const char *bundle) {
    struct json_object *mounts = document_at(config, "mounts");
    const char *root = document_text(config, "root.path");
    windows all = {0};
    if (root) PUSH(&all, (struct window){place_resolve(path_join(bundle, root)).path, "/"});
    EACH_JSON (mount, mounts) {
        const char *source = document_text(mount, "source"),
                   *destination = document_text(mount, "destination");
        if (source && destination && is_bind(mount) && !config_is_our_mount(mount))
            PUSH(&all,
                 (struct window){place_resolve(path_join(bundle, source)).path, path_join("/", destination)});
    }
    return all;
}

void exposure_find(const windows *all, const char *path, strings *out) {
    const char *real = place_resolve(path).path;
    EACH (window, all) {
        if (path_within(window->source, real))
            PUSH(out, window->destination);
        else if (path_within(real, window->source))
            PUSH(out, path_clean(text_format("%s/%s", window->destination, real + strlen(window->source))));
    }
}
