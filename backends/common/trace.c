#include "backends/common/trace.h"

#include "base/os/install.h"
#include "base/path.h"
#include "netns/sockets.h"
#include "policy/host/toolchains.h"
#include "policy/lower/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

const char *const action_tokens[] = {ACTIONS(AS_TOKEN) NULL};

const char *trace_shim_path(void) { return install_path("libexec/aasm/libaasm-shim.so"); }

const char *trace_obstacle(const struct spec *spec) {
    struct stat status;
    struct rlimit file_size;
    if (spec->invocation.trace == TRACE_OFF) return "--trace is off";
    if (stat(trace_shim_path(), &status) < 0 || !S_ISREG(status.st_mode))
        return text_format("%s is missing; install aasm whole, with make install", trace_shim_path());
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < sizeof(struct board))
        return "ulimit -f is too low for its records";
    if (spec->invocation.account.switched && !(status.st_mode & S_IROTH))
        return text_format("that user cannot read %s", trace_shim_path());
    return spec_access(&spec->files, SHIM_BOARD_PATH) == ACCESS_DENIED ? "the policy denies " SHIM_DIRECTORY
                                                                       : NULL;
}

static void add_whole(struct board_head *head, size_t *used, const char *directory) {
    size_t size = strlen(directory) + 1;
    if (size >= sizeof head->whole - *used) return;
    memcpy(head->whole + *used, directory, size);
    *used += size;
}

struct bytes trace_board_head(const struct spec *spec) {
    struct board_head *head = NEW(struct board_head);
    size_t used = 0;
    head->wants_successes = spec->invocation.trace == TRACE_ALL;
    add_whole(head, &used, "/proc");
    for (const char *const *directory = system_directories; *directory && spec->files.baseline; directory++)
        add_whole(head, &used, *directory);
    EACH (rule, &spec->files.read) add_whole(head, &used, rule->text);
    return (struct bytes){head, offsetof(struct board_head, whole) + used};
}

static off_t start_of(enum board_section section, size_t first_offset) {
    return (off_t)(first_offset + section * sizeof((struct board *)0)->sections[0]);
}

static bool reserve(int board, off_t start, size_t length) {
    return fallocate(board, 0, start, (off_t)length) == 0 || errno == EOPNOTSUPP;
}

bool trace_reserve(int board, const struct spec *spec) {
    /* A policy's filter, or one that we are under already, may deny the call by which the shim asks for more.
     */
    const uint8_t sparse = !spec_requirement(spec, CONTROL_SYSCALLS_ALLOW) &&
                           !spec_requirement(spec, CONTROL_SYSCALLS_DENY) && prctl(PR_GET_SECCOMP) == 0;
    bool reserved =
        ftruncate(board, sizeof(struct board)) == 0 && reserve(board, 0, sizeof(struct board_head)) &&
        pwrite(board, &sparse, sizeof sparse, offsetof(struct board_head, sparse)) == sizeof sparse;
    for (enum board_section section = 0; section < SECTION_COUNT; section++)
        if (section != SECTION_SUCCESSES || spec->invocation.trace == TRACE_ALL)
            reserved = reserved &&
                       reserve(board, start_of(section, offsetof(struct board, sections[0].slots)),
                               section_slots(section) * sizeof(uint32_t)) &&
                       reserve(board, start_of(section, offsetof(struct board, sections[0].posts)),
                               sparse ? RESERVED_BYTES : section_room(section));
    return reserved;
}

/* AddressSanitizer aborts a program unless the path of its first library holds "libasan.so". The option that
 * turns that off would not last, as programs and their tests set their own options. */
void trace_preload(strings *environment, enum trace_level level, const char *shim, const char *board) {
    const char *theirs = environment_get(environment, "LD_PRELOAD");
    environment_set(environment, "LD_PRELOAD", theirs && *theirs ? text_format("%s:%s", theirs, shim) : shim);
    environment_set(environment, SHIM_VARIABLE,
                    text_format("%c%s", level == TRACE_ALL ? MAP_AT_ONCE : MAP_FIRST_AT_ONCE, board));
}

/* NULL if it is not what the shim would have posted. */
static const char *target_of(const struct post *post, const char *text) {
    union socket_address address = {0};
    char name[ENDPOINT_TEXT_SIZE];
    if (post->action >= ACTION_COUNT || !post->length) return NULL;
    if (post->action != ACTION_CONNECT) {
        bool bare_name = post->action == ACTION_RESOLVE ||
                         (post->action == ACTION_EXEC && !memchr(text, '/', post->length));
        if (memchr(text, '\0', post->length) || (!bare_name && *text != '/')) return NULL;
        return bare_name ? text_slice(text, post->length) : path_clean(text_slice(text, post->length));
    }
    memcpy(&address, text, post->length < sizeof address ? post->length : sizeof address);
    if (address.any.sa_family != AF_INET && address.any.sa_family != AF_INET6) return NULL;
    struct endpoint peer = socket_endpoint_of(&address);
    return text_format("%s", endpoint_text(&peer, name));
}

static void read_section(int board, enum board_section section, uint32_t used, struct trace *out) {
    size_t size = used < section_room(section) ? used : section_room(section);
    char *posts = mem_alloc(size, 1);
    off_t start = start_of(section, offsetof(struct board, sections[0].posts));
    ssize_t got = size ? pread(board, posts, size, start) : 0;
    out->dropped[section] += got != (ssize_t)size;
    for (size_t at = 0; got > 0 && at + sizeof(struct post) <= (size_t)got;) {
        struct post post;
        memcpy(&post, posts + at, sizeof post);
        bool fits = post.length <= (size_t)got - at - sizeof post;
        const char *target = fits && post.count ? target_of(&post, posts + at + sizeof post) : NULL;
        if (target)
            PUSH(&out->sightings,
                 (struct sighting){post.action, post.errnum, target, post.count, out->sightings.count});
        out->dropped[section] += post.count && !target;
        at += post_size(post.length);
    }
}

static int compare_content(const void *left, const void *right) {
    const struct sighting *a = left, *b = right;
    int order = strcmp(a->target, b->target);
    return order ? order : a->action != b->action ? (int)a->action - (int)b->action : a->errnum - b->errnum;
}

static int compare_order(const void *left, const void *right) {
    const struct sighting *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

static void merge_repeats(struct trace *trace) {
    struct sighting *items = trace->sightings.items;
    size_t kept = 0;
    SORT(&trace->sightings, compare_content);
    EACH (sighting, &trace->sightings) {
        if (kept && compare_content(&items[kept - 1], sighting) == 0)
            items[kept - 1].count += sighting->count;
        else
            items[kept++] = *sighting;
    }
    trace->sightings.count = kept;
    SORT(&trace->sightings, compare_order);
}

struct trace trace_read(int board) {
    const size_t counters = offsetof(struct board_head, whole);
    struct board_head head;
    if (pread(board, &head, counters, 0) != (ssize_t)counters)
        return (struct trace){.blind = "its records were destroyed"};
    struct trace trace = {.processes = head.processes};
    if (!head.processes) trace.blind = "no process loaded it; the program is static, or was never executed";
    for (enum board_section section = 0; section < SECTION_COUNT; section++) {
        trace.dropped[section] = head.dropped[section];
        read_section(board, section, head.used[section], &trace);
    }
    merge_repeats(&trace);
    return trace;
}
