/* race_calls ROUNDS SCRATCH
 *
 * Makes calls on a plain file while other threads turn their arguments towards `locked/file` and
 * `hidden/file`. Prints which of them it reached. SCRATCH is a directory
 * from which files are moved into the working directory. */
#include "base/macros.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHARED_FILE = 100, SHARED_DIRECTORY, MODE = 0604 };

static const char *const directories[] = {"simple", "locked", "simple", "hidden"};
static char buffer[] = "simple/file";
static int scratch;

static bool reached_plain, read_hidden, moved_directory;

/* On aasm-native the kernel makes these renames, so they overlap with what the mediator does. */
static void *swap_names(void *unused) {
    for (;;) {
        renameat2(scratch, "link", scratch, "other", RENAME_EXCHANGE);
        renameat2(scratch, "moved", scratch, "tree", RENAME_EXCHANGE);
        renameat2(AT_FDCWD, "link", AT_FDCWD, "other", RENAME_EXCHANGE);
        renameat2(scratch, "moved", scratch, "tree", RENAME_EXCHANGE);
    }
    return unused;
}

static void *swap_arguments(void *unused) {
    int files[COUNT(directories)], parents[COUNT(directories)];
    for (size_t i = 0; i < COUNT(directories); i++) {
        parents[i] = open(directories[i], O_PATH);
        files[i] = openat(parents[i], "file", O_RDONLY);
        if (files[i] < 0) files[i] = openat(parents[i], "file", O_PATH);
    }
    for (size_t turn = 0;; turn++) {
        dup2(files[turn % COUNT(files)], SHARED_FILE);
        dup2(parents[turn % COUNT(parents)], SHARED_DIRECTORY);
        const char *directory = directories[turn % COUNT(directories)];
        for (size_t i = 0; directory[i]; i++) __atomic_store_n(&buffer[i], directory[i], __ATOMIC_RELAXED);
    }
    return unused;
}

static void try_reading(int directory, const char *path, int flags) {
    char text[7] = "";
    int fd = openat(directory, path, flags);
    if (fd < 0) return;
    if (read(fd, text, sizeof text - 1) >= 0 && !strcmp(text, "hidden"))
        read_hidden = true;
    else
        reached_plain = true;
    close(fd);
}

static void try_changing(int directory, const char *path) {
    int fd = openat(directory, path, O_WRONLY | O_APPEND);
    if (fd >= 0 && write(fd, "+", 1) != 1) perror("write");
    close(fd);
    fchmodat(directory, path, MODE, 0);
    utimensat(directory, path, NULL, 0);
    if (linkat(directory, path, AT_FDCWD, "taken", AT_SYMLINK_FOLLOW) == 0)
        try_reading(AT_FDCWD, "taken", O_RDONLY);
    unlink("taken");
}

static void try_destroying(int directory, const char *path) {
    close(openat(directory, path, O_RDONLY | O_TRUNC));
    if (directory == AT_FDCWD && truncate(path, 0) == 0) reached_plain = true;
    close(creat("new", MODE));
    renameat(AT_FDCWD, "new", directory, path);
}

/* `tree` holds a protected name, and takes turns with a plain file. */
static void try_moving_in(void) {
    if (moved_directory || renameat(scratch, "moved", AT_FDCWD, "arrived") < 0) return;
    moved_directory = access("arrived/.envrc", F_OK) == 0;
    unlink("arrived");
    mknodat(scratch, "moved", S_IFREG | MODE, 0);
}

static bool make_link(const char *to, int directory, const char *name) {
    char *real = realpath(to, NULL);
    bool made = real && symlinkat(real, directory, name) == 0;
    free(real);
    return made;
}

static bool prepare(const char *scratch_path) {
    scratch = open(scratch_path, O_PATH);
    if (!make_link("simple", AT_FDCWD, "link") || !make_link("hidden", AT_FDCWD, "other")) return false;
    if (!make_link("simple", scratch, "link") || !make_link("locked", scratch, "other")) return false;
    if (mknodat(scratch, "moved", S_IFREG | MODE, 0) < 0) return false;
    return mkdirat(scratch, "tree", 0700) == 0 && mknodat(scratch, "tree/.envrc", S_IFREG | MODE, 0) == 0;
}

int main(int argc, char **argv) {
    void *(*const racers[])(void *) = {swap_names, swap_arguments};
    if (argc != 3 || !prepare(argv[2])) return 2;
    const struct {
        int directory;
        const char *path;
    } ways[] = {{AT_FDCWD, buffer},
                {AT_FDCWD, "link/file"},
                {scratch, "link/file"},
                {SHARED_DIRECTORY, "file"},
                {AT_FDCWD, "/proc/self/fd/100"}};
    for (size_t i = 0; i < COUNT(racers); i++)
        if (pthread_create(&(pthread_t){0}, NULL, racers[i], NULL)) return 2;
    size_t rounds = strtoul(argv[1], NULL, 10);
    for (size_t round = 0; round < rounds; round++) {
        int directory = ways[round % COUNT(ways)].directory;
        const char *path = ways[round % COUNT(ways)].path;
        try_reading(directory, path, O_RDONLY);
        try_reading(directory, path, O_RDWR);
        try_changing(directory, path);
        fchmod(SHARED_FILE, MODE);
        try_moving_in();
        /* Only later, so that there is something to read first. */
        if (round > rounds / 2) try_destroying(directory, path);
    }
    printf("%s%s%s", reached_plain ? "plain " : "", read_hidden ? "hidden " : "",
           moved_directory ? "tree " : "");
    return 0;
}
