#include "backends/common/user_authorities.h"

#include "base/fd.h"
#include "base/format/pem.h"
#include "base/path.h"
#include "policy/lower/environment.h"

#include <fcntl.h>

static bool is_changeable(const struct spec *spec, const struct resolved_path *file) {
    EACH (link, &file->links)
        if (spec_access(&spec->files, link->path) == ACCESS_WRITE) return true;
    return spec_access(&spec->files, file->path) == ACCESS_WRITE;
}

static void add_blocks(const strings *blocks, bool changeable, struct user_authorities *out) {
    EACH (block, blocks) {
        PUSH(&out->all, *block);
        if (!changeable) PUSH(&out->unchangeable, *block);
    }
}

static bool is_usable(const struct spec *spec, const struct resolved_path *file) {
    return S_ISREG(file->mode) && spec_access(&spec->files, file->path) != ACCESS_DENIED;
}

/* False with errno set. */
static bool add_file(const struct spec *spec, const struct named_authority *named, const char *path,
                     struct user_authorities *out) {
    const struct resolved_path file = resolve_path(path);
    strings blocks = {0};
    if (!is_usable(spec, &file) ||
        (spec->secrets->system_bundle && text_equal(file.path, spec->secrets->system_bundle)))
        return true;
    if (!pem_read(file.path, &blocks)) return errno != EILSEQ && errno != EFBIG;
    add_blocks(&blocks, named->is_changeable || is_changeable(spec, &file), out);
    return true;
}

bool user_authorities_add(const struct spec *spec, const struct named_authority *named,
                          struct user_authorities *out, struct error *err) {
    strings names = {0}, blocks = {0};
    pem_find(text_replace(named->value, "\\n", "\n"), &blocks);
    add_blocks(&blocks, named->is_changeable, out);
    if (blocks.count) return true;
    const char *path = path_join(spec->workdir.path, named->value);
    if (!directory_names(path, MAX_CERTIFICATE_FILES, &names))
        return add_file(spec, named, path, out) ||
               error_set(err, 0, "%s, %s: %s", named->setting, resolve_path(path).path,
                         pem_problem(errno, "correct it, or unset it"));
    /* Clients pass over the other files of a directory too. */
    EACH (name, &names) add_file(spec, named, path_join(path, *name), out);
    return true;
}

bool user_authorities_read_store(const struct spec *spec, const char *path, struct bytes *out) {
    const struct resolved_path file = resolve_path(path_join(spec->workdir.path, path));
    struct buffer content = {0};
    errno = EACCES;
    if (!is_usable(spec, &file)) return false;
    SCOPED_FD fd = open(file.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, MAX_PEM_BYTES, &content)) return false;
    *out = (struct bytes){content.data, content.length};
    return true;
}

strings user_authorities_java_stores(const strings *environment) {
    static const char *const variables[] = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS",
                                            "JAVA_OPTS",         "MAVEN_OPTS",       "MAVEN_ARGS",
                                            "GRADLE_OPTS"};
    strings paths = {0};
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = environment_get(environment, variables[i]);
        for (const char *at = value; at && (at = strstr(at, JAVA_STORE_OPTION));) {
            at += strlen(JAVA_STORE_OPTION);
            const char *ends = *at == '"' ? "\"" : *at == '\'' ? "'" : " \t\n\"'";
            at += !ends[1];
            PUSH(&paths, text_slice(at, strcspn(at, ends)));
        }
    }
    return paths;
}
