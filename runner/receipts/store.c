#include "runner/receipts/store.h"

#include "base/fd.h"
#include "base/os/atomic_file.h"
#include "base/path.h"

#include <ctype.h>
#include <dirent.h>

#define TEMPORARY_SUFFIX ".draft"

enum { ABANDONED_SECONDS = 3600 };

static const char *store_directory(const struct host_env *host_env) {
    return host_env->state ? path_join(host_env->state, "execution-receipts") : NULL;
}

const char *store_path(const struct host_env *host_env, const struct stored *run, const char *suffix) {
    return text_format("%s/%s%s", store_directory(host_env), run->stem, suffix);
}

struct unnamed_files store_begin(const struct host_env *host_env) {
    const char *directory = store_directory(host_env);
    int log = atomic_file_reserve(directory, 0600);
    if (log < 0 && errno == ENOENT && mkdir(directory, 0700) == 0) log = atomic_file_reserve(directory, 0600);
    return (struct unnamed_files){log, atomic_file_reserve(directory, 0600)};
}

/* `modified` may be NULL. It is set by hand because a file system's own clock is too coarse to tell which of
 * two runs ended last. */
static bool write_record(int unnamed, const char *path, const char *temporary, const char *text,
                         const struct timespec *modified) {
    struct atomic_file file = atomic_file_open_reserved(unnamed, path, temporary, 0600);
    bool written = atomic_file_write(&file, text);
    if (written && modified) written = futimens(file.fd, (struct timespec[]){*modified, *modified}) == 0;
    return atomic_file_finish(&file, written);
}

bool store_write(const struct host_env *host_env, const struct stored *run,
                 struct unnamed_files unnamed_files, const char *log, const char *receipt,
                 struct error *err) {
    SCOPED_FD unnamed_log = unnamed_files.log;
    SCOPED_FD unnamed_receipt = unnamed_files.receipt;
    const char *directory = store_directory(host_env),
               *log_path = store_path(host_env, run, EVENT_LOG_SUFFIX),
               *receipt_path = store_path(host_env, run, RECEIPT_SUFFIX),
               *temporary = store_path(host_env, run, TEMPORARY_SUFFIX);
    /* It may have been removed during the run. */
    mkdir(directory, 0700);
    if (!write_record(unnamed_log, log_path, temporary, log, NULL))
        return error_set(err, errno, "write to %s", directory);
    if (write_record(unnamed_receipt, receipt_path, temporary, receipt, &run->written)) return true;
    error_set(err, errno, "write to %s", directory);
    unlink(log_path);
    return false;
}

static bool parse_name(const char *name, const char *suffix, const char *prefix, struct stored *out) {
    char *dash = NULL;
    if (!isdigit((unsigned char)*name) || !text_ends_with(name, suffix)) return false;
    time_t recorded = strtoll(name, &dash, 10);
    if (*dash != '-' || !text_after(dash + 1, prefix)) return false;
    const char *stem = text_slice(name, strlen(name) - strlen(suffix));
    *out = (struct stored){stem, stem + (dash + 1 - name), recorded, {0}};
    return true;
}

static bool scan(const struct host_env *host_env, const char *suffix, const char *prefix, stored_runs *out,
                 struct error *err) {
    if (!host_env->state) return error_set(err, 0, "there is no state directory; set HOME or AASM_STATE_DIR");
    DIR *directory = opendir(store_directory(host_env));
    if (!directory) return errno == ENOENT || error_set(err, errno, "list %s", store_directory(host_env));
    struct stored run;
    for (const struct dirent *entry; (errno = 0, entry = readdir(directory));)
        if (parse_name(entry->d_name, suffix, prefix, &run)) PUSH(out, run);
    int failure = errno;
    closedir(directory);
    return !failure || error_set(err, failure, "list %s", store_directory(host_env));
}

static int compare_newest_first(const void *left, const void *right) {
    const struct stored *a = left, *b = right;
    if (a->recorded != b->recorded) return a->recorded < b->recorded ? 1 : -1;
    if (a->written.tv_sec != b->written.tv_sec) return a->written.tv_sec < b->written.tv_sec ? 1 : -1;
    if (a->written.tv_nsec != b->written.tv_nsec) return a->written.tv_nsec < b->written.tv_nsec ? 1 : -1;
    return strcmp(b->run_id, a->run_id);
}

bool store_list(const struct host_env *host_env, const char *prefix, size_t limit, stored_runs *out,
                struct error *err) {
    if (!scan(host_env, RECEIPT_SUFFIX, prefix, out, err)) return false;
    SORT(out, compare_newest_first);
    while (out->count > limit &&
           (!limit || out->items[out->count - 1].recorded < out->items[limit - 1].recorded))
        out->count--;
    for (size_t i = 0; i < out->count; i++) {
        ARENA_SCOPE;
        struct stored *run = &out->items[i];
        struct stat status;
        bool tied = (i && run[-1].recorded == run->recorded) ||
                    (i + 1 < out->count && run[1].recorded == run->recorded);
        if (tied && stat(store_path(host_env, run, RECEIPT_SUFFIX), &status) == 0)
            run->written = status.st_mtim;
    }
    SORT(out, compare_newest_first);
    if (out->count > limit) out->count = limit;
    return true;
}

bool store_find(const struct host_env *host_env, const char *prefix, struct stored *out, struct error *err) {
    stored_runs runs = {0};
    if (!store_list(host_env, prefix ? prefix : "", 2, &runs, err)) return false;
    if (!runs.count && prefix)
        return error_set(err, 0, "no run's id starts with %s; \"aasm receipt list\" lists them", prefix);
    if (!runs.count)
        return error_set(err, 0, "%s has no receipt yet; each confined run leaves one",
                         store_directory(host_env));
    if (runs.count > 1 && prefix)
        return error_set(err, 0, "several runs' ids start with %s; give more of it", prefix);
    *out = runs.items[0];
    return true;
}

bool store_remove(const struct host_env *host_env, const struct stored *run, struct error *err) {
    const char *const paths[] = {store_path(host_env, run, RECEIPT_SUFFIX),
                                 store_path(host_env, run, EVENT_LOG_SUFFIX)};
    for (size_t i = 0; i < COUNT(paths); i++)
        if (unlink(paths[i]) < 0 && errno != ENOENT) return error_set(err, errno, "remove %s", paths[i]);
    return true;
}

static void remove_if_abandoned(const struct host_env *host_env, const struct stored *run,
                                const char *suffix) {
    ARENA_SCOPE;
    if (run->recorded >= time(NULL) - ABANDONED_SECONDS) return;
    if (access(store_path(host_env, run, RECEIPT_SUFFIX), F_OK) < 0 && errno == ENOENT)
        unlink(store_path(host_env, run, suffix));
}

void store_sweep(const struct host_env *host_env) {
    static const char *const suffixes[] = {EVENT_LOG_SUFFIX, TEMPORARY_SUFFIX};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        ARENA_SCOPE;
        stored_runs runs = {0};
        struct error err;
        if (!scan(host_env, suffixes[i], "", &runs, &err)) return;
        EACH (run, &runs) remove_if_abandoned(host_env, run, suffixes[i]);
    }
}
