#include "runner/run/cache.h"

#include "backends/common/job_dir.h"
#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"
#include "base/progress.h"
#include "policy/setup/settings_file.h"
#include "runner/log.h"
#include "runner/run/lock_files.h"
#include "runner/state.h"

#include <fcntl.h>
#include <sys/sendfile.h>

enum { MAX_LOCK_FILE_BYTES = 64 << 20, MAX_RECORD_BYTES = 16 << 20 };

/* In a tool's directory. Its first line has the lock files' stamps, and each other a package that the host
 * lacked. */
#define RECORD ".aasm-copied"

static int open_parent(const struct spec *spec, const char *name) {
    SCOPED_FD cache = fd_open_exact(AT_FDCWD, spec->files.cache);
    return job_dir_parent(&(struct job_dir){cache, spec->files.cache, &spec->invocation.account}, name);
}

/* The content is `text`, or else that of `source`. */
static bool write_file(const struct spec *spec, const char *name, const char *text, int source) {
    const struct account *account = &spec->invocation.account;
    SCOPED_FD directory = open_parent(spec, name);
    if (directory < 0) return false;
    struct atomic_file file = atomic_file_open(directory, path_name(name), 0644);
    ssize_t left = text ? -!atomic_file_write(&file, text) : 1;
    while (left > 0) left = sendfile(file.fd, source, NULL, INT32_MAX);
    return atomic_file_finish(
        &file, !left && (!account->switched || fchown(file.fd, account->uid, account->gid) == 0));
}

/* What the job put there is only compared, or taken as names in the host's cache. */
static const char *read_back(const struct spec *spec, const char *name, size_t limit) {
    return file_text(path_join(spec->files.cache, name), limit);
}

static bool update_file(const struct spec *spec, const struct home_file *file) {
    const char *path = path_join(spec->files.cache, file->name),
               *old = read_back(spec, file->name, 2 * (size_t)MAX_SETTINGS_BYTES);
    if (file->content)
        return (old && text_equal(old, file->content)) || write_file(spec, file->name, file->content, -1);
    if (!old) return true;
    SCOPED_FD directory = fd_open_exact(AT_FDCWD, path_parent(path));
    return unlinkat(directory, path_name(path), 0) == 0;
}

static int open_regular(const char *path) {
    struct stat status;
    SCOPED_FD found = fd_open_exact(AT_FDCWD, path);
    if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode)) return -1;
    return open(text_format("/proc/self/fd/%d", found), O_RDONLY | O_CLOEXEC);
}

/* Only what the job may read anyway is copied. */
static int open_package(const struct spec *spec, const char *cache, const char *name) {
    const char *path = path_join(cache, name);
    if (*name == '/' || path_has_dotdot(path) || spec_access(&spec->files, path) < ACCESS_READ) return -1;
    return open_regular(path);
}

/* Returns those of `names` that neither side has. */
static strings copy_packages(const struct spec *spec, const struct setup_item *item, const strings *names) {
    const char *cache = resolve_path(item->name).path;
    strings missing = {0};
    PROGRESS_SCOPE(text_format("filling the %s cache", item->entry->name), names->count);
    EACH (name, names) {
        progress_advance(1);
        SCOPED_FD source = open_package(spec, cache, *name);
        const char *own = text_format("%s/%s", item->entry->name, *name);
        if (source < 0 ||
            (access(path_join(spec->files.cache, own), F_OK) < 0 && !write_file(spec, own, NULL, source)))
            PUSH(&missing, *name);
    }
    return missing;
}

static const char *stamp_of(const strings *lock_files) {
    struct buffer stamp = {0};
    struct stat status;
    EACH (path, lock_files)
        if (stat(*path, &status) == 0)
            buffer_printf(&stamp, "%ju.%jd.%ld ", (uintmax_t)status.st_ino, (intmax_t)status.st_ctim.tv_sec,
                          status.st_ctim.tv_nsec);
    return stamp.data;
}

/* The host's file is not granted, since it may gain a token during the run. */
static void copy_index(const struct spec *spec, const struct setup_item *item, const char *index) {
    const char *cache = resolve_path(item->name).path, *path = path_join(cache, index);
    if (!spec_grants_part_of(&spec->files, cache) || spec_access(&spec->files, path) == ACCESS_DENIED) return;
    SCOPED_FD source = open_regular(path);
    /* Without it, the tool fetches what it needs. */
    if (source >= 0) write_file(spec, text_format("%s/%s", item->entry->name, index), NULL, source);
}

static strings packages_named(const struct spec *spec, const struct setup_item *item) {
    strings all = {0};
    EACH (path, &item->sources) {
        bool is_readable = item->value && spec_access(&spec->files, resolve_path(*path).path) >= ACCESS_READ;
        const char *text = is_readable ? file_text(*path, MAX_LOCK_FILE_BYTES) : NULL;
        if (!text) continue;
        const strings named =
            lock_file_packages((enum lock_file)words_find(lock_file_tokens, item->value), text, item->name);
        EACH (package, &named) PUSH(&all, *package);
    }
    return all;
}

/* The lock files are read only when one has changed. */
static void update_packages(const struct spec *spec, const struct setup_item *item) {
    const char *stamp = stamp_of(&item->sources), *name = text_format("%s/" RECORD, item->entry->name);
    if (!stamp) return;
    const char *record = read_back(spec, name, MAX_RECORD_BYTES);
    const char *lacked = record ? text_after(record, text_format("%s\n", stamp)) : NULL;
    const strings wanted = lacked ? text_split(lacked, '\n') : packages_named(spec, item);
    if (!lacked && entry_text(item->entry, FIELD_INDEX))
        copy_index(spec, item, entry_text(item->entry, FIELD_INDEX));
    const strings missing = copy_packages(spec, item, &wanted);
    /* Without the record, the next run only does this again. */
    if (!lacked || missing.count < wanted.count)
        write_file(spec, name, text_format("%s\n%s", stamp, strings_join(&missing, "\n")), -1);
}

/* The tools then find their settings in the private ~/.cache. */
static void go_without(struct run *run, const char *why) {
    struct file_spec *files = &run->spec.files;
    notes_add(&run->spec.gaps, DOMAIN_WRITE, "the cache does not persist: %s", why);
    files->cache = NULL;
    files->cache_aliases.count = 0;
    EACH (file, &files->cache_files)
        if (file->content)
            PUSH(&files->home_files, (struct home_file){text_format(".cache/%s", file->name), file->content});
}

void cache_prepare(struct run *run) {
    const struct spec *spec = &run->spec;
    struct error err = {.text = "the state directory cannot be used; set AASM_STATE_DIR"};
    if (!spec->files.cache || run->options->dry_run) return;
    if (!run->has_state || !state_create_cache(spec->files.cache, &spec->invocation.account, &err)) {
        go_without(run, err.text);
        return;
    }
    EACH (file, &spec->files.cache_files) {
        if (update_file(spec, file)) continue;
        error_set(&err, errno, "delete %s, since %s cannot be written there", spec->files.cache, file->name);
        log_line("warning: %s", err.text);
        go_without(run, err.text);
        return;
    }
    EACH (alias, &spec->files.cache_aliases) {
        SCOPED_FD cache = fd_open_exact(AT_FDCWD, spec->files.cache);
        SCOPED_FD made =
            job_dir_open(&(struct job_dir){cache, spec->files.cache, &spec->invocation.account}, alias->name);
    }
    EACH (item, &spec->files.packages) update_packages(spec, *item);
}
