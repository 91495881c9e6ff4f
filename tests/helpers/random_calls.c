/* random_calls DIRECTORY FIRST_SEED SEEDS STEPS
 *
 * For each seed, makes random file calls in a new directory, and prints each with its result, and then the
 * tree. The output depends only on the arguments and on what the calls return. */
#include "base/macros.h"

#include "shim/redirect.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { FCHMODAT2 = 452, FIRST_SLOT = 20, SLOTS = 6, MAX_ARGUMENTS = 5, LATEST_SET_TIME = 100000 };
enum { UNKNOWN_FLAG = 1 << 30, PADDING_LEVELS = 6, MAPPED_BYTES = 1 << 16 };

#define PICK(...) ((long[]){__VA_ARGS__})[below(COUNT(((long[]){__VA_ARGS__})))]
#define PICK_TEXT(...) ((const char *[]){__VA_ARGS__})[below(COUNT(((const char *[]){__VA_ARGS__})))]

/* One letter for each argument; `argument` has their meanings. */
static const struct call {
    const char *name;
    long number;
    const char *arguments;
    unsigned weight;
} calls[] = {
#define CALL(name, arguments, weight)                                                                        \
    { #name, SYS_##name, arguments, weight }
    CALL(openat, "dPOm", 14),
    CALL(truncate, "Pl", 2),
    CALL(ftruncate, "fl", 1),
    CALL(mkdirat, "dpM", 5),
    CALL(mknodat, "dpN0", 2),
    CALL(symlinkat, "Pdp", 5),
    CALL(linkat, "dPdpL", 5),
    CALL(unlinkat, "dpR", 4),
    CALL(renameat, "dpdp", 3),
    CALL(renameat2, "dpdpX", 5),
    CALL(fchmod, "fm", 2),
    CALL(fchmodat, "dPm", 2),
    {"fchmodat2", FCHMODAT2, "dpmA", 1},
    CALL(fchown, "fug", 1),
    CALL(fchownat, "dpugA", 1),
    CALL(utimensat, "dpTA", 2),
    CALL(utimensat, "f0TA", 1),
    CALL(setxattr, "Pnvsx", 2),
    CALL(lsetxattr, "pnvsx", 1),
    CALL(fsetxattr, "fnvsx", 1),
    CALL(removexattr, "Pn", 1),
    CALL(lremovexattr, "pn", 1),
    CALL(fremovexattr, "fn", 1),
    CALL(chdir, "P", 1),
    CALL(fchdir, "f", 1),
    CALL(umask, "k", 1),
    CALL(close, "f", 1),
#ifdef SYS_open
    CALL(open, "POm", 4),
    CALL(creat, "pm", 2),
    CALL(mkdir, "pM", 2),
    CALL(mknod, "pN0", 1),
    CALL(symlink, "Pp", 1),
    CALL(link, "pp", 1),
    CALL(unlink, "p", 1),
    CALL(rmdir, "p", 1),
    CALL(rename, "pp", 1),
    CALL(chmod, "pm", 1),
    CALL(chown, "Pug", 1),
    CALL(lchown, "pug", 1),
    CALL(utime, "PU", 1),
    CALL(utimes, "pV", 1),
    CALL(futimesat, "dpV", 1),
    CALL(futimesat, "f0V", 1),
#endif
};

static uint64_t state;
/* In the private /tmp of aasm-native, /proc has another path for it. */
static char top[PATH_MAX], top_in_proc[PATH_MAX], *unmapped;
static bool has_fchmodat2;

static size_t below(size_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

static bool one_in(size_t count) { return !below(count); }

static long sometimes(size_t count, long flag) { return one_in(count) ? flag : 0; }

static void require(bool condition, const char *what) {
    if (condition) return;
    perror(what);
    exit(1);
}

/* The text lasts for a few more calls. */
__attribute__((format(printf, 1, 2))) static char *format(const char *pattern, ...) {
    static char texts[16][2 * PATH_MAX];
    static size_t next;
    char *text = texts[next++ % COUNT(texts)];
    va_list rest;
    va_start(rest, pattern);
    vsnprintf(text, sizeof *texts, pattern, rest);
    va_end(rest);
    return text;
}

static long slot(void) { return FIRST_SLOT + (long)below(SLOTS); }

static const char *name(void) {
    return one_in(60) ? format("%0*d", (int)PICK(NAME_MAX, NAME_MAX + 1), 0)
                      : PICK_TEXT("a", "a", "b", "b", "c", "d", "e (deleted)");
}

static const char *path(void) {
    const char *first = name(), *second = name();
    const char *end = one_in(8) ? PICK_TEXT("/", "/", "//", "/.") : "";
    switch (below(24)) {
    case 0: return PICK_TEXT("", "", ".", "..", "./");
    case 1: return format("../%s%s", first, end);
    case 2: return format("%s/../%s%s", first, second, end);
    case 3: return format("%s/..%s", first, end);
    case 4: return format(".//%s%s", first, end);
    case 5: return format("%s/%s%s", top, first, end);
    case 7: return format("/dev/fd/%ld/%s%s", slot(), first, end);
    case 8: return format("/proc/thread-self/cwd/%s%s", first, end);
    case 9:
    case 10:
    case 11:
    case 12: return format("%s/%s%s", first, second, end);
    default: return format("%s%s", first, end);
    }
}

static long shown_text(const char *text) {
    printf(" \"%.60s\"", strncmp(text, top, strlen(top)) ? text : format("TOP%s", text + strlen(top)));
    return (long)text;
}

static long shown_number(long number) {
    printf(number < 0 ? " %ld" : " %#lo", number);
    return number;
}

static long shown_as(const char *word, const void *pointer) {
    printf(" %s", word);
    return (long)pointer;
}

static long unusual_path(void) {
    switch (below(4)) {
    case 0: return shown_as("unmapped", unmapped);
    case 1: return shown_as("unterminated", memset(unmapped - 1, 'a', 1));
    case 2: return shown_as("\"b\" at the end of its mapping", memcpy(unmapped - 2, "b", 2));
    default: return shown_as("too long", format("%0*d", PATH_MAX, 0));
    }
}

static long open_flags(void) {
    long flags = PICK(O_RDONLY, O_RDONLY, O_RDONLY, O_WRONLY, O_WRONLY, O_RDWR, O_RDWR, O_ACCMODE);
    static const long rare[] = {O_APPEND, O_CLOEXEC, O_NOFOLLOW, O_DIRECTORY, O_NOATIME,
                                O_PATH,   O_EXCL,    O_TMPFILE,  O_NOCTTY,    UNKNOWN_FLAG};
    for (size_t i = 0; i < COUNT(rare); i++) flags |= sometimes(10, rare[i]);
    flags |= sometimes(4, O_TRUNC);
    /* Before Linux 6.4, O_CREAT with O_DIRECTORY makes a file and then fails. */
    return flags | sometimes(2, flags & O_DIRECTORY && !has_fchmodat2 ? 0 : O_CREAT);
}

static long mode(void) {
    return one_in(6) ? PICK(0, 0100, 0200, 0300, 0400, 0500, 0600) : PICK(0777, 0755, 0700, 01777, 0750);
}

static long times(char letter) {
    static long words[4];
    if (one_in(5)) return shown_as("now", NULL);
    for (size_t i = 0; i < COUNT(words); i++) {
        bool is_fraction = letter != 'U' && i % 2;
        words[i] = (long)below(LATEST_SET_TIME);
        if (is_fraction && one_in(3)) words[i] = PICK(UTIME_OMIT, UTIME_OMIT, UTIME_OMIT, UTIME_NOW, -1);
        shown_number(words[i]);
    }
    return (long)words;
}

static long argument(char letter) {
    switch (letter) {
    case 'd': return shown_number(one_in(4) ? slot() : one_in(40) ? -1 : AT_FDCWD);
    case 'f': return shown_number(one_in(30) ? -1 : slot());
    case 'P':
        return one_in(8) ? shown_text(format("/proc/self/fd/%ld%s", slot(), PICK_TEXT("", "", "/")))
                         : argument('p');
    case 'p': return one_in(50) ? unusual_path() : shown_text(path());
    case 'O': return shown_number(open_flags());
    case 'm': return shown_number(mode());
    case 'M': return shown_number(mode() | (one_in(9) ? S_ISGID : 0));
    case 'N': return shown_number(PICK(0, S_IFREG, S_IFIFO, S_IFIFO, S_IFSOCK, S_IFDIR, S_IFLNK) | 0666);
    case 'k': return shown_number(PICK(0, 022, 022, 027, 077, 0222));
    case 'l': return shown_number(PICK(0, 1, 5000, -1));
    case 'u': return shown_number(one_in(2) ? -1 : (long)getuid());
    case 'g': return shown_number(one_in(2) ? -1 : (long)getgid());
    case 'A': return shown_number(PICK(0, 0, 0, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, UNKNOWN_FLAG));
    case 'L': return shown_number(PICK(0, 0, AT_SYMLINK_FOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH, 1));
    case 'R': return shown_number(PICK(0, 0, 0, AT_REMOVEDIR, AT_REMOVEDIR, 1));
    case 'X': return shown_number(PICK(0, RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_EXCHANGE, 3, 8));
    case 'n':
        return shown_text(one_in(6) ? PICK_TEXT("", "user.", "other.a") : PICK_TEXT("user.a", "user.b"));
    case 'v': return shown_text(PICK_TEXT("first", "other"));
    case 's': return shown_number(PICK(0, 3, 5));
    case 'x': return shown_number(PICK(0, 0, 0, XATTR_CREATE, XATTR_REPLACE, 4));
    case '0': return 0;
    default: return times(letter);
    }
}

static const struct call *pick_call(void) {
    for (;;) {
        const struct call *call = &calls[below(COUNT(calls))];
        if (below(calls[0].weight) < call->weight && (call->number != FCHMODAT2 || has_fchmodat2))
            return call;
    }
}

static const char *real_path(const char *link) {
    static char real[PATH_MAX];
    ssize_t length = readlink(link, real, sizeof real - 1);
    real[length < 0 ? 0 : length] = '\0';
    return real;
}

/* Above the top, `..` could lead further and further up. Beneath a directory that cannot be searched, the
 * guard takes each directory for one of git's. */
static bool is_in_reach(const char *link) {
    const char *real = real_path(link);
    struct stat status;
    return !strncmp(real, top_in_proc, strlen(top_in_proc)) && (lstat(real, &status) == 0 || errno != EACCES);
}

static void restore_way_to_top(void) {
    for (int level = PADDING_LEVELS; level >= 0; level--)
        chmod(format("%.*s", (int)strlen(top) - 2 * level, top), 0755);
}

/* What the shim does for a program that is not static. */
static long chdir_again(long address) {
    char real[PATH_MAX];
    if (errno != REDIRECT_ERRNO) return -1;
    return syscall(SYS_getxattr, address, ATTRIBUTE_REAL_PATH, real, sizeof real) < 0 ? -1 : chdir(real);
}

static void enter(const char *directory) {
    require(chdir(directory) == 0 || chdir_again((long)directory) == 0, directory);
}

static void stay_in_reach(void) {
    if (access(top, F_OK) < 0 || (access(top, W_OK | X_OK) < 0 && one_in(5))) restore_way_to_top();
    for (int fd = FIRST_SLOT; fd < FIRST_SLOT + SLOTS; fd++)
        if (!is_in_reach(format("/proc/self/fd/%d", fd))) close(fd);
    if (is_in_reach("/proc/self/cwd") && !one_in(20)) return;
    if (access(top, X_OK) < 0) restore_way_to_top();
    enter(top);
}

static int stop_at_closed_directory(const char *file, const struct stat *status, int kind,
                                    struct FTW *place) {
    (void)file, (void)place;
    return kind == FTW_NS || (S_ISDIR(status->st_mode) && ~status->st_mode & (S_IRUSR | S_IXUSR));
}

/* The guard answers EXDEV for a directory that it cannot look through. */
static bool is_closed_tree(long directory, long address) {
    int fd = (int)syscall(SYS_openat, directory, address, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (fd < 0) return errno == EACCES;
    bool is_closed = nftw(real_path(format("/proc/self/fd/%d", fd)), stop_at_closed_directory, 1, FTW_PHYS);
    close(fd);
    return is_closed;
}

/* A file that is opened for the program does not keep O_NOFOLLOW among its status flags. */
static void use_descriptor(int fd) {
    char text[8] = "";
    printf(" flags %#o %d", fcntl(fd, F_GETFL) & ~O_NOFOLLOW, fcntl(fd, F_GETFD));
    struct stat status;
    require(fstat(fd, &status) == 0, "fstat");
    printf(" mode %#o", status.st_mode);
    if (S_ISREG(status.st_mode)) {
        printf(" read %zd", read(fd, text, sizeof text - 1));
        printf(" \"%s\" wrote %zd", text, write(fd, format("%03zu", below(1000)), 3));
    }
    printf(" kept as %#o", dup2(fd, (int)slot()));
    close(fd);
}

static bool is_fifo(long directory, long address) {
    struct stat status;
    return syscall(SYS_newfstatat, directory, address, &status, 0) == 0 && S_ISFIFO(status.st_mode);
}

static bool is_in_proc(long directory, long address) {
    struct stat status, proc;
    if (syscall(SYS_newfstatat, directory, address, &status, AT_SYMLINK_NOFOLLOW) < 0) return false;
    return lstat("/proc/self", &proc) == 0 && status.st_dev == proc.st_dev;
}

static void step(void) {
    const struct call *call = pick_call();
    long words[MAX_ARGUMENTS] = {0};
    printf("%s", call->name);
    for (size_t i = 0; call->arguments[i]; i++) words[i] = argument(call->arguments[i]);
    size_t at = *call->arguments == 'd';
    bool is_creat = !strcmp(call->name, "creat"), opens = is_creat || strchr(call->arguments, 'O');
    if (opens && !is_creat && getenv("WITHOUT_O_PATH")) words[at + 1] &= ~(long)O_PATH;
    if (opens && is_fifo(at ? words[0] : AT_FDCWD, words[at])) {
        words[at + 1] |= O_NONBLOCK;
        if (is_creat) return (void)puts(" would block");
    }
    /* Bare it fails too, but for a directory that has been removed with ENOENT, where the mediator has EXDEV.
     */
    bool links_to_proc =
        call->number == SYS_linkat && !(words[4] & AT_SYMLINK_FOLLOW) && is_in_proc(words[0], words[1]);
    if (links_to_proc) return (void)puts(" left out");
    bool renames = strstr(call->name, "rename");
    for (size_t i = at; renames && i < 2 * (at + 1); i += at + 1)
        if (is_closed_tree(at ? words[i - 1] : AT_FDCWD, words[i])) return (void)puts(" left out");
    long result = syscall(call->number, words[0], words[1], words[2], words[3], words[4]);
    if (call->number == SYS_chdir && result < 0) result = chdir_again(words[0]);
    printf(" = %s", result < 0 ? strerrorname_np(errno) : format("%ld", result));
    if (opens && result >= 0) use_descriptor((int)result);
    stay_in_reach();
    putchar('\n');
}

static void print_attribute(const char *file, const char *key) {
    char value[8] = "";
    if (lgetxattr(file, key, value, sizeof value - 1) >= 0) printf(" %s=%s", key, value);
}

static void print_tree(const char *file) {
    char text[PATH_MAX] = "", child[PATH_MAX];
    struct stat status;
    struct dirent **entries = NULL;
    require(lstat(file, &status) == 0, file);
    printf("tree %s %#o", file, status.st_mode);
    if (!S_ISDIR(status.st_mode)) printf(" links %ld", (long)status.st_nlink);
    if (status.st_mtime < LATEST_SET_TIME) printf(" time %ld.%ld", status.st_mtime, status.st_mtim.tv_nsec);
    if (readlink(file, text, sizeof text - 1) > 0) shown_text(text);
    if (!S_ISLNK(status.st_mode)) require(chmod(file, S_IRWXU) == 0, file);
    print_attribute(file, "user.a");
    print_attribute(file, "user.b");
    if (S_ISREG(status.st_mode)) {
        int fd = open(file, O_RDONLY);
        require(fd >= 0 && read(fd, text, 40) >= 0, file);
        printf(" size %ld \"%s\"", status.st_size, text);
        close(fd);
    }
    putchar('\n');
    int count = S_ISDIR(status.st_mode) ? scandir(file, &entries, NULL, alphasort) : 0;
    require(count >= 0, file);
    for (int i = 0; i < count; i++) {
        snprintf(child, sizeof child, "%s/%s", file, entries[i]->d_name);
        if (*entries[i]->d_name != '.') print_tree(child);
        free(entries[i]);
    }
    free(entries);
}

static void run(const char *directory, long seed, long steps) {
    state = (uint64_t)seed * 0x9e3779b97f4a7c15;
    printf("seed %ld\n", seed);
    umask(022);
    enter(directory);
    for (int level = 0; level <= PADDING_LEVELS; level++) {
        const char *next = level ? "_" : format("%ld", seed);
        require(mkdir(next, 0755) == 0 && chdir(next) == 0, next);
    }
    require(getcwd(top, sizeof top), "getcwd");
    snprintf(top_in_proc, sizeof top_in_proc, "%s", real_path("/proc/self/cwd"));
    while (steps--) step();
    close_range(FIRST_SLOT, FIRST_SLOT + SLOTS, 0);
    enter(directory);
    print_tree(strdupa(format("%ld", seed)));
}

int main(int argc, char **argv) {
    struct utsname system;
    char directory[PATH_MAX];
    require(argc == 5 && realpath(argv[1], directory) && uname(&system) == 0, "usage");
    has_fchmodat2 = strverscmp(system.release, "6.6") >= 0;
    char *mapped =
        mmap(NULL, (size_t)2 * MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mapped != MAP_FAILED, "mmap");
    unmapped = mapped + MAPPED_BYTES;
    require(mprotect(unmapped, MAPPED_BYTES, PROT_NONE) == 0, "mprotect");
    long first = strtol(argv[2], NULL, 10), seeds = strtol(argv[3], NULL, 10);
    for (long seed = first; seed < first + seeds; seed++) run(directory, seed, strtol(argv[4], NULL, 10));
    return 0;
}
