#include "oci/exposure.h"

#include "base/path.h"

static void check_mount(const char *source, const char *destination, const char *path, strings *out) {
    const char *real = place_resolve(source).path;
    if (path_within(real, path))
        PUSH(out, destination);
    else if (path_within(path, real))
        PUSH(out, path_clean(text_format("%s/%s", destination, path + strlen(real))));
}

static bool is_bind(struct json_object *mount) {
    struct json_object *options = document_at(mount, "options");
    EACH_JSON (option, options)
        if (document_is(option, "", "bind") || document_is(option, "", "rbind")) return true;
    return document_is(mount, "type", "bind");
}

void exposure_find(struct json_object *config, const char *bundle, const char *path, strings *out) {
    struct json_object *mounts = document_at(config, "mounts");
    const char *real = place_resolve(path).path, *root = document_text(config, "root.path");
    if (root) check_mount(path_join(bundle, root), "/", real, out);
    EACH_JSON (mount, mounts) {
        const char *source = document_text(mount, "source"),
                   *destination = document_text(mount, "destination");
        if (source && destination && is_bind(mount) && !config_is_our_mount(mount))
            check_mount(path_join(bundle, source), path_join("/", destination), real, out);
    }
}
