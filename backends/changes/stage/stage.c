#include "backends/changes/stage/stage.h"

#include "backends/changes/history/history.h"
#include "backends/changes/stage/copy.h"
#include "backends/changes/stage/namespaces.h"
#include "backends/changes/stage/overlay.h"
#include "base/fd.h"
#include "base/os/mountinfo.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "policy/staged_spec.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <time.h>

enum { MAX_ATTEMPTS = 100 };

static const char *part(const struct stage *stage, const char *name) {
    return path_join(stage->directory, name);
}

/* Until it is locked, another run can take it for an abandoned one. */
bool stage_create(const struct spec *spec, struct stage *out, struct error *err) {
    const struct recording_spec *recording = &spec->files.recording;
    const char *key = path_name(history_of(recording->state, recording->project).prefix);
    *out = (struct stage){
        text_format("%s/stages/%s-%s", recording->state, key, spec->invocation.identity.session_id), -1, -1,
        -1};
    for (int attempt = 0; attempt < MAX_ATTEMPTS && directories_make(out->directory, S_IRWXU); attempt++) {
        struct stat status;
        SCOPED_FD lock = open(out->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock < 0 || flock(lock, LOCK_EX) < 0 || fstat(lock, &status) < 0 || !status.st_nlink) continue;
        out->lock = fd_take(&lock);
        return true;
    }
    return error_set(err, errno, "create %s", out->directory);
}

/* An overlay would not show them. */
static bool has_mounts_beneath(const char *project) {
    mount_table table = {0};
    if (!mountinfo_read("self", &table)) return true;
    EACH (entry, &table)
        if (path_within(entry->point, project) && !text_equal(entry->point, project)) return true;
    return false;
}

static bool show_overlay(const struct stage *stage, struct spec *spec) {
    struct recording_spec layered = spec->files.recording;
    layered.upper = part(stage, "files");
    layered.has_only_own_ids = geteuid() != 0;
    clock_gettime(CLOCK_REALTIME, &layered.staged_at);
    if (has_mounts_beneath(layered.project)) return false;
    if (!overlay_mount(&layered, part(stage, "work"), spec->workdir.path))
        return remove_tree(AT_FDCWD, layered.upper), false;
    spec->files.recording = layered;
    return true;
}

/* The host's later changes do not show in a copy, so no time tells of them. */
static bool make_copy(struct spec *spec, const char *path, struct error *err) {
    spec->files.recording.staged_at = (struct timespec){.tv_sec = INT64_MAX};
    if (!directories_make(path, S_IRWXU | S_IXGRP | S_IXOTH)) return error_set(err, errno, "create %s", path);
    if (copy_project(&spec->files, path, err)) return true;
    const struct error cause = *err;
    return error_set(err, 0, "%s; make room in %s, or leave paths out with --workspace-tx-exclude",
                     cause.text, path);
}

/* A socket is known by its inode, so a granted one is mounted over the stage's. */
static bool show_at_project(const struct stage *stage, struct spec *spec, struct error *err) {
    const char *project = spec->files.recording.project, *copy = part(stage, "files");
    SCOPED_FD real = fd_open_exact(AT_FDCWD, project);
    if (!show_overlay(stage, spec)) {
        if (!make_copy(spec, copy, err)) return false;
        if (mount(copy, project, NULL, MS_BIND, NULL) < 0)
            return error_set(err, errno, "mount over %s", project);
    }
    EACH (socket, &spec->files.sockets) {
        if (!path_within(socket->text, project)) continue;
        SCOPED_FD source = fd_open_exact(real, socket->text + strlen(project) + 1);
        if (source < 0 ||
            mount(text_format("/proc/self/fd/%d", source), socket->text, NULL, MS_BIND, NULL) < 0)
            return error_set(err, errno, "mount over %s", socket->text);
    }
    return true;
}

/* Not in the state directory, which the program may not reach. */
static bool show_elsewhere(const struct stage *stage, struct spec *spec, struct error *err) {
    const struct account *account = &spec->invocation.account;
    struct recording_spec *recording = &spec->files.recording;
    const char *parent = resolve_path(access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp").path,
               *prefix = text_format("%s/aasm-stage-%s", parent, spec->invocation.identity.session_id);
    if (path_within(parent, recording->project))
        return error_set(err, 0, "its copy would lie in the project, at %s; run in a directory beneath that",
                         prefix);
    if (symlink(prefix, part(stage, "elsewhere")) < 0)
        return error_set(err, errno, "write %s", stage->directory);
    if (mkdir(prefix, S_IRWXU) < 0 || (account->switched && lchown(prefix, account->uid, account->gid) < 0))
        return error_set(err, errno, "create %s", prefix);
    recording->stage = stage_path(stage, recording->project);
    if (!make_copy(spec, recording->stage, err)) return false;
    spec_move_project(spec, prefix);
    return true;
}

bool stage_show(struct stage *stage, struct spec *spec, struct error *err) {
    spec_leave_out_excluded(spec);
    stage->mounts = namespaces_enter_new();
    bool shown = stage->mounts >= 0 ? show_at_project(stage, spec, err) : show_elsewhere(stage, spec, err);
    if (shown) stage->top = fd_open_exact(AT_FDCWD, spec->files.recording.stage);
    if (!namespaces_use_capabilities(false)) return error_set(err, errno, "capset");
    return shown && (stage->top >= 0 || error_set(err, errno, "open it"));
}

/* "" if there is none. */
static const char *prefix_of(const char *directory) {
    char prefix[PATH_MAX] = "";
    return readlink(path_join(directory, "elsewhere"), prefix, sizeof prefix - 1) > 0
               ? text_format("%s", prefix)
               : "";
}

const char *stage_path(const struct stage *stage, const char *project) {
    return text_format("%s%s", prefix_of(stage->directory), project);
}

bool stage_is_in_place(const struct stage *stage, const char *project) {
    struct stat top, found;
    return fstat(stage->top, &top) == 0 && lstat(stage_path(stage, project), &found) == 0 &&
           top.st_dev == found.st_dev && top.st_ino == found.st_ino;
}

bool stage_hide(struct stage *stage) {
    SCOPED_FD top = fd_take(&stage->top);
    return top < 0 || stage->mounts < 0 || umount2(text_format("/proc/self/fd/%d", top), MNT_DETACH) == 0;
}

const char *stage_set_aside(const struct stage *stage, const char *project) {
    const char *copy = stage_path(stage, project),
               *aside = text_format("%s/unlisted-%s", path_parent(path_parent(stage->directory)),
                                    strchr(path_name(stage->directory), '-') + 1);
    if (unlink(part(stage, "elsewhere")) == 0) return copy;
    return rename(part(stage, "files"), aside) == 0 ? aside : NULL;
}

/* An entry that is complete stays, for aasm apply. */
static void remove_log(const char *state, const char *name) {
    const char *dash = strchrnul(name, '-');
    const struct history history = {state, NULL,
                                    text_format("%s/changes/%.*s", state, (int)(dash - name), name), NULL};
    const history_entries entries = history_list(&history);
    EACH (entry, &entries)
        if (*dash && text_equal(entry->id, dash + 1) && access(path_join(entry->path, "staged"), F_OK) == 0 &&
            access(path_join(entry->path, "changes"), F_OK) < 0)
            history_remove(entry->path);
}

void stage_remove_with_log(const char *directory) {
    const char *prefix = prefix_of(directory);
    remove_log(path_parent(path_parent(directory)), path_name(directory));
    if (*prefix) remove_tree(AT_FDCWD, prefix);
    remove_tree(AT_FDCWD, directory);
}

void stages_remove_abandoned(const char *state) {
    const char *stages = path_join(state, "stages");
    strings names = {0};
    if (!directory_names(stages, SIZE_MAX, &names)) return;
    EACH (name, &names) {
        SCOPED_FD lock = open(path_join(stages, *name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0) stage_remove_with_log(path_join(stages, *name));
    }
}
