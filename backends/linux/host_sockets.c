#include "backends/linux/host_sockets.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/rules.h"

#define TABLE "/proc/self/net/unix"

enum { FIELDS_BEFORE_NAME = 7 };

/* The name that was passed to bind(2). It is "" for an unnamed socket, and starts with @ if it is abstract.
 */
static const char *name_in(const char *line) {
    for (int field = 0; field < FIELDS_BEFORE_NAME; field++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    return line + (*line == ' ');
}

static void add_if_exposed(const struct file_spec *files, const char *path, strings *out) {
    const struct resolved_path resolved = resolve_path(path);
    if (S_ISSOCK(resolved.mode) && rules_holding(&files->read, resolved.path) &&
        (!rules_holding(&files->sockets, resolved.path) || spec_denies(files, resolved.path)))
        PUSH(out, resolved.path);
}

/* The table does not say where a relative name started, so it is tried in each place that is likely. */
static void add_relative(const struct spec *spec, const char *name, strings *out) {
    add_if_exposed(&spec->files, path_join(spec->workdir.path, name), out);
    EACH (grant, &spec->files.write) add_if_exposed(&spec->files, path_join(grant->text, name), out);
}

bool host_sockets_find(const struct spec *spec, strings *out, struct error *err) {
    const char *table = file_text(TABLE, SIZE_MAX);
    if (!table) return error_set(err, errno, "list the host's Unix sockets: " TABLE);
    const strings lines = text_split(strchrnul(table, '\n'), '\n');
    strings names = {0};
    EACH (line, &lines) PUSH(&names, name_in(*line));
    strings_sort_unique(&names);
    EACH (name, &names) {
        if (**name == '/')
            add_if_exposed(&spec->files, *name, out);
        else if (**name && **name != '@')
            add_relative(spec, *name, out);
    }
    strings_sort_unique(out);
    return true;
}
