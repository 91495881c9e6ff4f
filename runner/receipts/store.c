#include "runner/receipts/store.h"

#include "base/fd.h"
#include "base/path.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define TEMPORARY_SUFFIX ".draft"

enum { ABANDONED_SECONDS = 3600 };

static const char *store_directory(const struct host_env *host_env) {
    return host_env->state ? path_join(host_env->state, "execution-receipts") : NULL;
}

const char *store_path(const struct host_env *host_env, const struct stored *run, const char *suffix) {
    return text_format("%s/%s%s", store_directory(host_env), run->stem, suffix);
}

static int open_nameless(const struct host_env *host_env) {
    return open(store_directory(host_env), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
}

struct unnamed_files store_begin(const struct host_env *host_env) {
    int log = open_nameless(host_env);
    if (log < 0 && errno == ENOENT && mkdir(store_directory(host_env), 0700) == 0)
        log = open_nameless(host_env);
    return (struct unnamed_files){log, open_nameless(host_env)};
}

/* A file system's own clock is too coarse to tell which of two runs ended last. */
static bool fill(int fd, const char *text, size_t length, const struct timespec *written) {
    return fd >= 0 && fd_write_all(fd, text, length) &&
           (!written || futimens(fd, (struct timespec[]){*written, *written}) == 0);
}

/* Its directory may have been removed during the run. */
static bool give_name(int nameless, const char *path) {
    const char *source = text_format("/proc/self/fd/%d", nameless);
    if (linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0) return true;
    return errno == ENOENT && (mkdir(path_parent(path), 0700) == 0 || errno == EEXIST) &&
           linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* `path` appears whole, or not at all. Some file systems have no nameless files, and report errors only on
 * close. */
static bool publish(int nameless, const char *draft, const char *path, const char *text,
                    const struct timespec *written) {
    if (nameless >= 0) return fill(nameless, text, strlen(text), written) && give_name(nameless, path);
    SCOPED_FD fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fill(fd, text, strlen(text), written) && close(fd_take(&fd)) == 0 && rename(draft, path) == 0;
}

bool store_write(const struct host_env *host_env, const struct stored *run,
                 struct unnamed_files unnamed_files, const char *log, const char *receipt,
                 struct error *err) {
    const char *log_path = store_path(host_env, run, EVENT_LOG_SUFFIX),
               *draft = store_path(host_env, run, TEMPORARY_SUFFIX);
    if (unnamed_files.log < 0) mkdir(store_directory(host_env), 0700);
    if (publish(unnamed_files.log, draft, log_path, log, NULL) &&
        publish(unnamed_files.receipt, draft, store_path(host_env, run, RECEIPT_SUFFIX), receipt,
                &run->written))
        return true;
    int failure = errno;
    unlink(draft);
    unlink(log_path);
    return error_set(err, failure, "write to %s", store_directory(host_env));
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
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (parse_name(entry->d_name, suffix, prefix, &run)) PUSH(out, run);
    closedir(directory);
    return true;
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

void store_sweep(const struct host_env *host_env) {
    static const char *const suffixes[] = {EVENT_LOG_SUFFIX, TEMPORARY_SUFFIX};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        stored_runs runs = {0};
        struct error err;
        if (!scan(host_env, suffixes[i], "", &runs, &err)) return;
        EACH (run, &runs)
            if (run->recorded < time(NULL) - ABANDONED_SECONDS &&
                access(store_path(host_env, run, RECEIPT_SUFFIX), F_OK) < 0 && errno == ENOENT)
                unlink(store_path(host_env, run, suffixes[i]));
    }
}
