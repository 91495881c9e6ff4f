#include "backends/gvisor/bundle.h"

#include "backends/common/ceilings.h"
#include "base/format/json_write.h"

typedef struct json_object json;

static json *words(const char *text) {
    const strings list = text_split(text, ' ');
    return json_new_exact_texts(&list);
}

static void add_mount(json *mounts, const char *path, const char *type, const char *source,
                      const char *options) {
    json *mount = json_append(mounts, json_object_new_object());
    json_set(mount, "destination", json_new_exact_text(path));
    json_set(mount, "type", json_new_text(type));
    json_set(mount, "source", json_new_exact_text(source));
    json_set(mount, "options", words(options));
}

/* A cached file stays open on the host, where it cannot then be executed. If it is one of git's, the guest
 * would also keep its first draft, and write that over the host's changes. */
static void set_mounts(const struct guest_launch *launch, json *mounts) {
    const uint64_t bytes = launch->ceilings->tmp_bytes;
    const char *temporary =
        text_format("mode=1777 %s", bytes ? text_format("size=%ju", (uintmax_t)bytes) : "");
    add_mount(mounts, "/proc", "proc", "proc", "");
    EACH (entry, &launch->setup.mounts) {
        if (entry->is_tmpfs)
            add_mount(mounts, entry->path, "tmpfs", "tmpfs", temporary);
        else if (entry->path[1])
            add_mount(mounts, entry->path, "bind", text_format(GUEST_ROOT "%s", entry->path),
                      "rbind dcache=0");
    }
}

/* The capabilities are gVisor's own. Init needs them to give the program the user's ids, and none. */
static void set_process(json *process) {
    json *user = json_set(process, "user", json_object_new_object()),
         *capabilities = json_set(process, "capabilities", json_object_new_object());
    json_set(user, "uid", json_object_new_int(0));
    json_set(user, "gid", json_object_new_int(0));
    json_set(process, "args", words(GUEST_INIT_INSIDE " --link-is-input"));
    json_set(process, "cwd", json_new_text("/"));
    json_set(process, "env", words("HOME=/"));
    for (const char *const *set = (const char *[]){"bounding", "effective", "permitted", NULL}; *set; set++)
        json_set(capabilities, *set,
                 words("CAP_SETUID CAP_SETGID CAP_SETFCAP CAP_SYS_ADMIN CAP_SYS_RESOURCE"));
}

const char *gvisor_config(const struct guest_launch *launch) {
    json *config = json_object_new_object();
    json_set(config, "ociVersion", json_new_text("1.0.0"));
    json_set(json_set(config, "root", json_object_new_object()), "path", json_new_text(GUEST_ROOT));
    set_process(json_set(config, "process", json_object_new_object()));
    set_mounts(launch, json_set(config, "mounts", json_object_new_array()));
    json *namespaces =
        json_set(json_set(config, "linux", json_object_new_object()), "namespaces", json_object_new_array());
    for (const char *const *type = (const char *[]){"pid", "mount", "ipc", "uts", NULL}; *type; type++)
        json_set(json_append(namespaces, json_object_new_object()), "type", json_new_text(*type));
    return json_finish(config);
}
