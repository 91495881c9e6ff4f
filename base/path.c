#include "base/path.h"

#include "base/text.h"

static char *append_components(char *end, const char *path) {
    while (*path) {
        size_t length = (size_t)(strchrnul(path, '/') - path);
        if (length > 1 || (length == 1 && *path != '.')) {
            *end++ = '/';
            end = mempcpy(end, path, length);
        }
        path += length + (path[length] == '/');
    }
    return end;
}

const char *path_join(const char *directory, const char *path) {
    if (*path == '/') directory = "";
    char *joined = arena_alloc(strlen(directory) + strlen(path) + 3, 1);
    return append_components(append_components(joined, directory), path) > joined ? joined : "/";
}

const char *path_clean(const char *path) { return path_join("", path); }

const char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash > path ? text_slice(path, (size_t)(slash - path)) : "/";
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_dotdot(const char *path) { return strstr(path, "/../") || text_ends_with(path, "/.."); }

bool path_within(const char *path, const char *root) {
    const char *rest = text_after(path, root);
    return rest && (!*rest || *rest == '/' || text_equal(root, "/"));
}

static int rank(char c) { return c == '/' ? 1 : c ? (unsigned char)c + 1 : 0; }

int path_compare(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return rank(*a) - rank(*b);
}
