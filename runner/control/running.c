#include "runner/control/running.h"

#include "base/fd.h"
#include "base/format/codec.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { MAX_ENTRY_BYTES = 16 << 10, BACKLOG = 64, MAX_STAT_BYTES = 4096 };

#define SOCKET_SUFFIX ".socket"

static const char *directory_of(const char *state) { return path_join(state, "running"); }
static const char *socket_name(const char *id) { return text_format("%s" SOCKET_SUFFIX, id); }

/* The state directory's own path may be too long for one. */
static struct sockaddr_un address_of(int directory, const char *id) {
    struct sockaddr_un address = {AF_UNIX, ""};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory, socket_name(id));
    return address;
}

static void code_running(struct codec *codec, struct running *run) {
    code_text(codec, &run->project);
    code_text(codec, &run->backend);
    code_text(codec, &run->command);
    code_plain(codec, &run->started_ms, sizeof run->started_ms);
    code_number(codec, &run->pid);
}

static void remove_entry(int directory, const char *id) {
    unlinkat(directory, socket_name(id), 0);
    unlinkat(directory, id, 0);
}

/* A listing may remove the file between its creation and its lock. */
static int create_locked(int directory, const char *id) {
    for (struct stat status;;) {
        SCOPED_FD file = openat(directory, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (file < 0 || flock(file, LOCK_EX) < 0 || fstat(file, &status) < 0) return -1;
        if (status.st_nlink) return fd_take(&file);
    }
}

/* The file is filled last, so that a run which is listed can be reached. */
bool running_register(const char *state, struct running *run, struct registration *out, struct error *err) {
    const char *path = directory_of(state);
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    struct buffer entry = {0};
    code_running(&(struct codec){.output = &entry}, run);
    *out = (struct registration){run->id, open(path, flags), -1, -1};
    if (out->directory < 0 && directories_make(path, 0700)) out->directory = open(path, flags);
    const struct sockaddr_un address = address_of(out->directory, run->id);
    if (out->directory >= 0 && (out->file = create_locked(out->directory, run->id)) >= 0 &&
        (out->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) >= 0 &&
        bind(out->listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
        listen(out->listener, BACKLOG) == 0 && fd_write_all(out->file, entry.data, entry.length))
        return true;
    error_set(err, errno, "write to %s", path);
    running_unregister(out);
    return false;
}

void running_unregister(struct registration *registration) {
    if (registration->file >= 0) remove_entry(registration->directory, registration->id);
    fd_drop(&registration->listener);
    fd_drop(&registration->file);
    fd_drop(&registration->directory);
}

static bool read_entry(int directory, struct running *run) {
    struct buffer content = {0};
    SCOPED_FD file = openat(directory, run->id, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0 && flock(file, LOCK_SH | LOCK_NB) == 0) return remove_entry(directory, run->id), false;
    if (file < 0 || !fd_read_all(file, MAX_ENTRY_BYTES, &content)) return false;
    struct codec codec = {.input = {content.data, content.length}};
    code_running(&codec, run);
    return !codec.damaged;
}

static int compare_latest_first(const void *left, const void *right) {
    const struct running *a = left, *b = right;
    return (a->started_ms < b->started_ms) - (a->started_ms > b->started_ms);
}

running_list running_list_all(const char *state) {
    running_list all = {0};
    strings names = {0};
    SCOPED_FD directory = open(directory_of(state), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || !directory_names(directory_of(state), SIZE_MAX, &names)) return all;
    EACH (name, &names) {
        struct running run = {.id = *name};
        if (!text_ends_with(*name, SOCKET_SUFFIX) && read_entry(directory, &run)) PUSH(&all, run);
    }
    SORT(&all, compare_latest_first);
    return all;
}

bool running_choose(const char *state, const char *project, const char *start, struct running *out,
                    struct error *err) {
    const running_list all = running_list_all(state);
    strings found = {0};
    if (start && !*start)
        return error_set(err, 0, "the RUN_ID is empty; give one, or leave it out for this project's run");
    EACH (run, &all) {
        if (start ? !text_after(run->id, start) : !text_equal(run->project, project)) continue;
        *out = *run;
        PUSH(&found, text_format("%.8s", run->id));
    }
    if (found.count == 1) return true;
    if (found.count)
        return error_set(err, 0,
                         start ? "more than one run's id starts so; give more of it: %s"
                               : "this project has several runs going on; name one: %s",
                         strings_join(&found, ", "));
    if (start)
        return error_set(err, 0, "no run that is going on has an id that starts with %s; aasm ps lists them",
                         start);
    error_set(err, 0, "no run is going on in %s%s", project,
              all.count ? "; aasm ps lists those elsewhere" : "");
    return err->errnum = ESRCH, false;
}

int running_connect(const char *state, const struct running *run) {
    SCOPED_FD directory = open(directory_of(state), O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED_FD connection =
        directory >= 0 ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    const struct sockaddr_un address = address_of(directory, run->id);
    return connection >= 0 && connect(connection, (const struct sockaddr *)&address, sizeof address) == 0
               ? fd_take(&connection)
               : -1;
}

bool running_is_stopped(const struct running *run) {
    const char *status = file_text(text_format("/proc/%u/stat", run->pid), MAX_STAT_BYTES),
               *after_name = status ? strrchr(status, ')') : NULL;
    return after_name && text_after(after_name, ") T");
}
