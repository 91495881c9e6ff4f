#include "backends/changes/view.h"

#include "backends/changes/stored.h"
#include "base/format/digest.h"

const char *view_directory(const char *run_id, const char *path) {
    return text_format("runs/%s/%.32s", run_id, digest_hex(path));
}

const char *view_copy(const struct view *view) { return text_format("%s/%u", view->directory, view->copy); }

void code_view(struct codec *codec, void *value) {
    struct view *view = value;
    code_path(codec, &view->path);
    code_text(codec, &view->run_id);
    code_number(codec, &view->uid);
    code_number(codec, &view->gid);
    code_plain(codec, &view->mount_point, sizeof view->mount_point);
    code_number(codec, &view->copy);
    code_flag(codec, &view->absent);
    code_change_set(codec, &view->first);
}

bool view_read(int store, const char *directory, struct view *out, struct error *err) {
    *out = (struct view){.directory = directory};
    if (stored_read(store, text_format("%s/record", directory), code_view, out, err)) return true;
    *out = (struct view){.directory = directory};
    return false;
}

bool view_write(int store, const struct view *view, struct error *err) {
    return stored_write(store, text_format("%s/record", view->directory), code_view, view, err);
}
