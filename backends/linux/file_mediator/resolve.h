/* Resolves a path as the kernel would for the caller. */
#pragma once

#include "backends/linux/file_mediator/call.h"

enum lookup {
    LOOKUP_NAME,   /* the call is about the last component as a name */
    LOOKUP_FILE,   /* about what it names, which may be a symlink */
    LOOKUP_FOLLOW, /* about what it leads to */
};

/* `directory` is one of the caller's descriptors, or AT_FDCWD. */
struct target resolve_target(const struct call *call, int directory, const char *path, enum lookup lookup);
struct target resolve_descriptor(const struct call *call, int number);
/* Fills in the directory and the name of a target that was reached by a descriptor. Returns 0 or an errno. */
int resolve_directory(struct target *target);

/* Has `fd` closed with the current arena, and returns it. Keeps errno. */
int keep_fd(int fd);
/* The mediator's working directory is its /proc/self/fd, so this path leads to what `fd` refers to. */
const char *path_of_fd(int fd);
/* Opens what an O_PATH descriptor refers to. */
int reopen_fd(int fd, int flags);
/* The id of the process or thread whose directory holds a real path in /proc, or 0. */
pid_t process_of_path(const char *path);
/* A fork of ours that is yet to execute its program counts too. */
bool is_own_thread(pid_t id);
/* Whether a file was opened through the mount at `/`, and not through one beneath it. */
bool is_on_root_mount(int file);
