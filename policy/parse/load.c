#include "policy/parse/load.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/compose/variables.h"
#include "policy/parse/schema.h"
#include "policy/parse/yaml_tree.h"
#include "policy/tool.h"

#include <fcntl.h>
#include <limits.h>

#define PROFILE(name, text) name,
static const char *const profile_names[] = {
#include "profiles.inc"
    NULL};
#undef PROFILE
#define PROFILE(name, text) text,
static const char *const profile_texts[] = {
#include "profiles.inc"
};

/* The files that are being included, innermost first. */
struct nesting {
    const struct nesting *outer;
    unsigned depth;
    dev_t device;
    ino_t inode;
};

static struct document *load_file(struct loader *loader, struct origin source,
                                  const struct origin *included_from, const struct nesting *outer);

static void include_profile(struct loader *loader, const char *name, const struct origin *included_from,
                            struct document *into, const struct nesting *nesting);

static bool is_yaml(const char *name) {
    return text_ends_with(name, ".yaml") || text_ends_with(name, ".yml");
}

static void include_file(struct loader *loader, struct document *into, const struct rule *include,
                         const struct nesting *nesting) {
    const char *path = include->text, *including = into->origin.source;
    const char *rest = NULL;
    enum variable variable = variable_split(path, &rest);
    if ((variable == VARIABLE_TILDE || variable == VARIABLE_HOME) && loader->home)
        path = path_clean(text_format("%s%s", loader->home, rest));
    else if (*path != '/')
        path = text_format("%.*s%s", (int)(path_name(including) - including), including, path);
    struct origin source = {.author = into->origin.author, .source = path};
    const struct document *included = load_file(loader, source, &include->origin, nesting);
    if (included) document_merge(into, included);
}

static void load_includes(struct loader *loader, struct document *document, const struct nesting *nesting) {
    EACH (include, &document->includes) {
        if (text_equal(include->text, INCLUDE_TOOL))
            document->includes_tool = true;
        else if (strchr(include->text, '/') || is_yaml(include->text))
            include_file(loader, document, include, nesting);
        else
            include_profile(loader, include->text, &include->origin, document, nesting);
    }
}

/* A dangling symlink counts as present, so that reading it fails instead of the policy being skipped. */
static bool is_present(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

/* The system policy never includes a profile from the user's home. */
static const char *find_profile(const char *home, const char *name, bool for_system) {
    const char *system = text_format("/etc/aasm/profiles/%s.yaml", name),
               *own = home && !for_system ? text_format("%s/.aasm/profiles/%s.yaml", home, name) : NULL;
    if (strchr(name, '/')) return NULL;
    return is_present(system) ? system : own && is_present(own) ? own : NULL;
}

bool load_has_profile(const char *home, const char *name) {
    return words_find(profile_names, name) >= 0 || find_profile(home, name, false);
}

static void include_profile(struct loader *loader, const char *name, const struct origin *included_from,
                            struct document *into, const struct nesting *nesting) {
    int index = words_find(profile_names, name);
    bool for_system = into->origin.author == BY_SYSTEM;
    const char *path = index < 0 ? find_profile(loader->home, name, for_system) : NULL;
    struct document *profile = NULL;
    if (path) {
        profile = load_file(loader, (struct origin){for_system ? BY_SYSTEM : BY_PROFILE, .source = path},
                            included_from, nesting);
    } else if (index >= 0) {
        struct origin source = {.author = BY_PROFILE, .source = text_format("profile %s", name)};
        profile = schema_parse(profile_texts[index], strlen(profile_texts[index]), source, loader->found);
        load_includes(loader, profile, NULL);
    } else {
        diagnose_error(loader->found, included_from,
                       "unknown profile \"%.80s\"; the built-in ones are: %s; others go in %s/profiles", name,
                       words_join(profile_names), for_system ? "/etc/aasm" : "~/.aasm");
    }
    if (profile && profile->tool && !profile->tool->name) profile->tool->name = name;
    if (profile) document_merge(into, profile);
}

void load_profile(struct loader *loader, const char *name, const struct origin *included_from,
                  struct document *into) {
    include_profile(loader, name, included_from, into, NULL);
}

const char *load_profile_for_host(const char *host) {
    struct host_pattern wanted, both;
    struct diagnostics found = {0};
    if (host_pattern_parse(host, &wanted)) return NULL;
    for (const char *const *name = profile_names; *name; name++) {
        struct document profile = {0};
        load_profile(&(struct loader){.found = &found}, *name, NULL, &profile);
        if (profile.lists[LIST_READ].state != STATE_ABSENT) continue;
        EACH (rule, &profile.lists[LIST_HOSTS].rules)
            if (host_pattern_meet(rule->host, &wanted, &both)) return *name;
    }
    return NULL;
}

static void note_used(struct loader *loader, const char *path) {
    PUSH(&loader->used, path_join(loader->cwd, path));
}

/* Records the real path too, since the file may have been opened through /dev/fd. */
static void note_file(struct loader *loader, const char *path, int fd) {
    char real[PATH_MAX] = "";
    note_used(loader, path);
    if (readlink(text_format("/proc/self/fd/%d", fd), real, sizeof real - 1) > 0 && access(real, F_OK) == 0)
        note_used(loader, real);
}

/* NULL, or why the file cannot be used. A pipe is fine when the operator names it, but not as an include. */
static const char *read_policy(struct loader *loader, const char *path, struct nesting *nesting,
                               struct buffer *content) {
    SCOPED_FD fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC | (nesting->outer ? O_NONBLOCK : 0));
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) return strerror(errno);
    if (nesting->outer && !S_ISREG(status.st_mode)) return "an include must be a regular file";
    if (S_ISREG(status.st_mode)) note_file(loader, path, fd);
    nesting->device = status.st_dev;
    nesting->inode = status.st_ino;
    for (const struct nesting *above = nesting->outer; above; above = above->outer)
        if (above->device == nesting->device && above->inode == nesting->inode)
            return "it includes itself; remove one include from the cycle";
    if (fd_read_all(fd, MAX_POLICY_BYTES, content)) return NULL;
    return errno == EFBIG ? "it is larger than 1 MiB; split it, or grant parent directories"
                          : strerror(errno);
}

static struct document *load_file(struct loader *loader, struct origin source,
                                  const struct origin *included_from, const struct nesting *outer) {
    struct nesting nesting = {.outer = outer, .depth = outer ? outer->depth + 1 : 0};
    struct buffer content = {0};
    const char *problem = NULL;
    if (nesting.depth > MAX_INCLUDE_DEPTH)
        problem = text_format("includes nest at most %d deep", MAX_INCLUDE_DEPTH);
    else if (++loader->files > MAX_POLICY_FILES)
        problem = text_format("a run reads at most %d policy files", MAX_POLICY_FILES);
    else
        problem = read_policy(loader, source.source, &nesting, &content);
    if (problem) {
        diagnose_error(loader->found, included_from, "cannot read the policy %s: %s", source.source, problem);
        return NULL;
    }

    struct document *document = schema_parse(buffer_text(&content), content.length, source, loader->found);
    load_includes(loader, document, &nesting);
    return document;
}

static void load_tier(struct loader *loader, const char *path, enum author author, documents *out) {
    struct document *document =
        load_file(loader, (struct origin){.author = author, .source = path}, NULL, NULL);
    if (document) PUSH(out, document);
}

static void load_directory(struct loader *loader, const char *path, enum author author, documents *out) {
    strings names = {0};
    size_t policies = 0;
    if (!directory_names(path, (size_t)MAX_POLICY_FILES * 16, &names)) {
        diagnose_error(loader->found, NULL, "cannot list the policy directory %s: %s", path,
                       errno == EFBIG ? "it holds too many files" : strerror(errno));
        return;
    }
    note_used(loader, path);
    EACH (name, &names) {
        if (**name == '.' || !is_yaml(*name)) continue;
        load_tier(loader, text_format("%s%s%s", path, text_ends_with(path, "/") ? "" : "/", *name), author,
                  out);
        policies++;
    }
    if (!policies)
        diagnose_error(loader->found, NULL,
                       "the policy directory %s holds no .yaml file; add one, or remove it", path);
}

void load_path(struct loader *loader, const char *path, enum author author, documents *out) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        load_directory(loader, path, author, out);
    else
        load_tier(loader, path, author, out);
}

void load_system(struct loader *loader, documents *out) {
    static const char *const paths[] = {"/etc/aasm/policy.yaml", "/etc/aasm/policies"};
    for (size_t i = 0; i < COUNT(paths); i++)
        if (is_present(paths[i]) || errno != ENOENT) load_path(loader, paths[i], BY_SYSTEM, out);
}

void load_default(struct loader *loader, const char *from_environment, documents *out) {
    static const char *const names[] = {".aasm/policy.yaml", ".aasm/policies"};
    const char *path = from_environment && *from_environment ? from_environment : NULL;
    for (size_t i = 0; i < COUNT(names) && !path && loader->home; i++) {
        const char *candidate = path_join(loader->home, names[i]);
        if (is_present(candidate)) path = candidate;
    }
    if (path) load_path(loader, path, BY_OPERATOR, out);
}
