#include "backends/linux/file_mediator/git/index.h"

#include "backends/linux/file_mediator/case_folding.h"

#include <ctype.h>

static bool is_git_name(const char *name, size_t length) {
    bool could_be = *name == '.' || tolower((unsigned char)*name) == 'g' || !isascii(*name);
    if (!could_be) return false;
    ARENA_SCOPE;
    const char *folded = fold_case(text_slice(name, length));
    return text_equal(folded, ".git") || text_equal(folded, "git~1");
}

/* A sparse index has directories, which end in a slash, and a split one has entries with no name. */
static bool is_safe_name(const char *name) {
    while (*name) {
        size_t length = strcspn(name, "/");
        if (!length || (length <= 2 && strspn(name, ".") == length) || is_git_name(name, length))
            return false;
        name += length + (name[length] == '/');
    }
    return true;
}

static bool check_entry(const struct index_entry *entry, void *problem) {
    if (is_safe_name(entry->name)) return true;
    *(const char **)problem =
        text_format("it lists %.200s, which git would write outside the work tree", entry->name);
    return false;
}

const char *git_index_problem(struct bytes index, size_t hash_bytes) {
    const char *problem = "it is not a well-formed index";
    return !git_index_has_header(index, hash_bytes) ||
                   git_index_read(index, hash_bytes, check_entry, &problem)
               ? NULL
               : problem;
}
