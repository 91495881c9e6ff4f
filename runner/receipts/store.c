#include "runner/receipts/store.h"

#include "base/fd.h"
#include "base/path.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>

enum { ABANDONED_SECONDS = 3600 };

const char *store_directory(const struct host_env *host_env) {
    return host_env->state ? path_join(host_env->state, STORE_NAME) : NULL;
}

const char *store_name(const struct stored *run, const char *suffix) {
    return text_format("%jd-%s%s", (intmax_t)run->recorded, run->run_id, suffix);
}

const char *store_path(const struct host_env *host_env, const struct stored *run, const char *suffix) {
    return text_format("%s/%s", store_directory(host_env), store_name(run, suffix));
}

bool store_parse_name(const char *name, const char *suffix, struct stored *out) {
    char *dash = NULL;
    if (!isdigit((unsigned char)*name) || !text_ends_with(name, suffix)) return false;
    *out = (struct stored){.recorded = strtoll(name, &dash, 10)};
    if (*dash != '-') return false;
    size_t length = strlen(dash + 1) - strlen(suffix);
    if (length >= RUN_ID_SIZE) return false;
    memcpy(out->run_id, dash + 1, length);
    return true;
}

struct listing {
    const struct host_env *host_env;
    const char *prefix, *suffix;
    size_t limit;
    stored_runs runs;
    bool is_cut; /* the first `limit` of `runs` are in order, and others have been dropped */
};

static void look_up_time(const struct listing *listing, struct stored *run) {
    ARENA_SCOPE;
    struct stat status;
    if (!run->written.tv_sec && stat(store_path(listing->host_env, run, listing->suffix), &status) == 0)
        run->written = status.st_mtim;
}

static int compare_newest_first(const void *left, const void *right) {
    const struct stored *a = left, *b = right;
    if (a->recorded != b->recorded) return a->recorded < b->recorded ? 1 : -1;
    if (a->written.tv_sec != b->written.tv_sec) return a->written.tv_sec < b->written.tv_sec ? 1 : -1;
    if (a->written.tv_nsec != b->written.tv_nsec) return a->written.tv_nsec < b->written.tv_nsec ? 1 : -1;
    return strcmp(b->run_id, a->run_id);
}

static void sort_and_cut(struct listing *listing) {
    stored_runs *runs = &listing->runs;
    SORT(runs, compare_newest_first);
    for (size_t i = 1; i < runs->count; i++) {
        if (runs->items[i - 1].recorded != runs->items[i].recorded) continue;
        look_up_time(listing, &runs->items[i - 1]);
        look_up_time(listing, &runs->items[i]);
    }
    SORT(runs, compare_newest_first);
    if (runs->count <= listing->limit) return;
    runs->count = listing->limit;
    listing->is_cut = true;
}

static void consider(struct listing *listing, const struct stored *run) {
    if (!listing->limit || !text_after(run->run_id, listing->prefix)) return;
    if (listing->is_cut && run->recorded < listing->runs.items[listing->limit - 1].recorded) return;
    PUSH(&listing->runs, *run);
    if (listing->runs.count / 2 >= listing->limit) sort_and_cut(listing);
}

static bool scan(struct listing *listing, struct error *err) {
    const char *path = store_directory(listing->host_env);
    if (!path) return error_set(err, 0, "there is no state directory; set HOME or AASM_STATE_DIR");
    DIR *directory = opendir(path);
    if (!directory) return errno == ENOENT || error_set(err, errno, "list %s", path);
    struct stored run;
    for (const struct dirent *entry; (errno = 0, entry = readdir(directory));)
        if (store_parse_name(entry->d_name, listing->suffix, &run)) consider(listing, &run);
    int failure = errno;
    closedir(directory);
    return !failure || error_set(err, failure, "list %s", path);
}

bool store_list(const struct host_env *host_env, const char *prefix, size_t limit, stored_runs *out,
                struct error *err) {
    struct listing listing = {host_env, prefix, RECEIPT_SUFFIX, .limit = limit};
    if (!scan(&listing, err)) return false;
    sort_and_cut(&listing);
    *out = listing.runs;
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
    /* A run that ends during the scan can be seen under both of its names. */
    if (runs.count > 1 && prefix && !text_equal(runs.items[0].run_id, runs.items[1].run_id))
        return error_set(err, 0, "several runs' ids start with %s; give more of it", prefix);
    *out = runs.items[0];
    return true;
}

bool store_is_running(const char *log_path) {
    SCOPED_FD log = open(log_path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return log >= 0 && flock(log, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

bool store_remove(const struct host_env *host_env, const struct stored *run, struct error *err) {
    static const char *const suffixes[] = {RECEIPT_SUFFIX, EVENT_LOG_SUFFIX, ATTESTATION_SUFFIX};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        const char *path = store_path(host_env, run, suffixes[i]);
        if (unlink(path) < 0 && errno != ENOENT) return error_set(err, errno, "remove %s", path);
    }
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
    static const char *const suffixes[] = {EVENT_LOG_SUFFIX, ATTESTATION_SUFFIX, DRAFT_SUFFIX};
    for (size_t i = 0; i < COUNT(suffixes); i++) {
        ARENA_SCOPE;
        struct listing listing = {host_env, "", suffixes[i], .limit = SIZE_MAX};
        struct error err;
        if (!scan(&listing, &err)) return;
        EACH (run, &listing.runs) remove_if_abandoned(host_env, run, suffixes[i]);
    }
}
