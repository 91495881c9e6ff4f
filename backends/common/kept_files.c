#include "backends/common/kept_files.h"

#include "backends/common/kept_store.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/lower/environment.h"
#include "policy/rules.h"

#include <fcntl.h>
#include <limits.h>

enum { MAX_ENTRIES = 1 << 20, MAX_DEPTH = 64 };

/* What tools make in a home unasked, besides names that start with a dot. */
static const char *const tool_directories[] = {"go/bin",
                                               "go/pkg",
                                               "sdk",
                                               "R",
                                               "perl5",
                                               "snap",
                                               "nltk_data",
                                               "scikit_learn_data",
                                               "seaborn-data",
                                               "tensorflow_datasets",
                                               NULL};
/* Each tool makes a directory of its own in these. */
static const char *const xdg_directories[] = {".config", ".local", ".local/share", ".local/state", NULL};

struct search {
    const struct spec *spec;
    const char *home, *project;
    const char *tmpdir; /* or NULL */
    struct kept_store store;
};

static bool is_temporary(const struct search *search, const char *path) {
    static const char *const always[] = {"/tmp", "/var/tmp", "/dev/shm", NULL};
    return words_find(always, path) >= 0 || (search->tmpdir && text_equal(path, search->tmpdir));
}

/* `path` relative to the home, or "" if it is not beneath it. */
static const char *in_home(const struct search *search, const char *path) {
    const char *rest = text_after(path, search->home);
    return rest && *rest == '/' ? rest + 1 : "";
}

static bool belongs_to_a_tool(const struct search *search, const char *path) {
    const char *name = in_home(search, path);
    for (const char *const *directory = tool_directories; *directory; directory++) {
        const char *rest = text_after(name, *directory);
        if (rest && (!*rest || *rest == '/')) return true;
    }
    return *name == '.';
}

static bool is_routine(const struct search *search, const char *path, mode_t mode) {
    const char *directory = path_parent(path), *beside = path_parent(search->project);
    if (is_temporary(search, directory)) return true;
    if (!belongs_to_a_tool(search, path)) return false;
    if (!belongs_to_a_tool(search, beside) || !path_within(directory, beside)) return true;
    return S_ISDIR(mode) && words_find(xdg_directories, in_home(search, directory)) >= 0;
}

/* Whether a routine directory can hold something that is not. */
static bool leads_to_work(const struct search *search, const char *path) {
    return path_within(search->project, path) ||
           (!belongs_to_a_tool(search, path) &&
            (path_within(search->home, path) || spec_grants_part_of(&search->spec->files, path)));
}

/* aasm's own links repeat one of the host's, or lead to the path that they stand in for. */
static bool is_our_link(int parent, const char *path) {
    char ours[PATH_MAX] = "", hosts[PATH_MAX] = "";
    if (readlinkat(parent, path_name(path), ours, sizeof ours - 1) < 0) return false;
    return text_equal(ours, path) || (readlink(path, hosts, sizeof hosts - 1) > 0 && text_equal(ours, hosts));
}

static bool is_ours(const struct search *search, int parent, const char *path, const struct stat *status) {
    if (S_ISLNK(status->st_mode)) return is_our_link(parent, path);
    bool is_mount_point = !status->st_size && (status->st_mode & ALLPERMS) == 0444;
    EACH (file, &search->spec->files.home_files)
        if (text_equal(file->name, in_home(search, path))) return true;
    return is_mount_point;
}

static void search_directory(struct search *search, struct private_directory directory, unsigned depth);

static void search_entry(struct search *search, int parent, const char *path, unsigned depth) {
    const struct file_spec *files = &search->spec->files;
    struct stat status;
    /* These are only mount points, or links. */
    if (text_equal(path, search->home)) return;
    if (rules_find(&files->read, path) && spec_access(files, path) >= ACCESS_READ) return;
    if (fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0) {
        kept_store_note_loss(&search->store, path, strerror(errno));
        return;
    }
    bool routine = is_routine(search, path, status.st_mode);
    if (S_ISDIR(status.st_mode) && (!routine || leads_to_work(search, path)))
        search_directory(search, (struct private_directory){path, parent, path_name(path)}, depth + 1);
    else if (!routine && (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) &&
             !is_ours(search, parent, path, &status))
        kept_store_add(&search->store, parent, path, &status);
}

static void search_directory(struct search *search, struct private_directory directory, unsigned depth) {
    strings names = {0};
    if (is_temporary(search, directory.path) && !leads_to_work(search, directory.path)) return;
    if (depth > MAX_DEPTH) {
        kept_store_note_loss(&search->store, directory.path,
                             text_format("it is more than %d directories deep", MAX_DEPTH));
        return;
    }
    SCOPED_FD fd = kept_store_open_source(directory.parent, directory.name, O_DIRECTORY);
    if (fd < 0 || !directory_names_at(fd, ".", MAX_ENTRIES, &names)) {
        kept_store_note_loss(&search->store, directory.path, strerror(errno));
        return;
    }
    EACH (name, &names) search_entry(search, fd, path_join(directory.path, *name), depth);
}

void kept_files_collect(const struct spec *spec, const private_directories *directories,
                        const struct event_sink *sink) {
    ARENA_SCOPE;
    const struct file_spec *files = &spec->files;
    const struct rule *grant = rules_holding(&files->write, spec->workdir.path);
    const char *tmpdir = environment_get(&spec->environment, "TMPDIR");
    /* There is a store of held versions exactly if the state directory can be used. */
    struct search search = {spec, resolve_path(files->home).path, grant ? grant->text : spec->workdir.path,
                            tmpdir && *tmpdir == '/' ? path_clean(tmpdir) : NULL,
                            kept_store_begin(files->held ? files->host_env->state : NULL)};
    EACH (directory, directories) search_directory(&search, *directory, 0);
    kept_store_end(&search.store);
    if (search.store.summary.kept.count || search.store.summary.lost.count)
        event_emit(sink, (struct run_event){EVENT_KEPT, .kept = &search.store.summary});
}

void kept_files_collect_home(const struct spec *spec, int home, const struct event_sink *sink) {
    private_directories one = {0};
    PUSH(&one, (struct private_directory){resolve_path(spec->files.home).path, home, "."});
    kept_files_collect(spec, &one, sink);
}
