#include "backends/common/trace.h"

#include "base/os/install.h"
#include "base/path.h"
#include "netns/sockets.h"
#include "policy/host/system_directories.h"
#include "policy/lower/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* While the program runs, so that examining them does not hold up the loop. */
enum { MAX_READ_AT_ONCE = 512 };

const char *const action_tokens[] = {ACTIONS(AS_TOKEN) NULL};

const char *trace_shim_path(void) { return install_path("libexec/aasm/libaasm-shim.so"); }

const char *trace_obstacle(const struct spec *spec) {
    struct stat status;
    struct rlimit file_size;
    if (spec->invocation.trace == TRACE_OFF) return "--trace is off";
    if (stat(trace_shim_path(), &status) < 0 || !S_ISREG(status.st_mode))
        return text_format("%s is missing; install aasm whole, with make install", trace_shim_path());
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < sizeof(struct trace_buffer))
        return "ulimit -f is too low for its records";
    if (spec->invocation.account.switched && !(status.st_mode & S_IROTH))
        return text_format("that user cannot read %s", trace_shim_path());
    return spec_access(&spec->files, TRACE_BUFFER_PATH) == ACCESS_DENIED ? "the policy denies " SHIM_DIRECTORY
                                                                         : NULL;
}

static void add_whole(struct trace_buffer_head *head, size_t *used, const char *directory) {
    size_t size = strlen(directory) + 1;
    if (size >= sizeof head->whole - *used) return;
    memcpy(head->whole + *used, directory, size);
    *used += size;
}

struct bytes trace_initial_head(const struct spec *spec) {
    struct trace_buffer_head *head = NEW(struct trace_buffer_head);
    size_t used = 0;
    head->wants_successes = spec->invocation.trace == TRACE_ALL;
    add_whole(head, &used, "/proc");
    for (const char *const *directory = system_directories; *directory && spec->files.baseline; directory++)
        add_whole(head, &used, *directory);
    EACH (rule, &spec->files.read) add_whole(head, &used, rule->text);
    return (struct bytes){head, offsetof(struct trace_buffer_head, whole) + used};
}

static off_t start_of(enum trace_section section, size_t first_offset) {
    return (off_t)(first_offset + section * sizeof((struct trace_buffer *)0)->sections[0]);
}

static bool reserve(int trace_buffer, off_t start, size_t length) {
    return fallocate(trace_buffer, 0, start, (off_t)length) == 0 || errno == EOPNOTSUPP;
}

static bool reserve_section(int trace_buffer, enum trace_section section, bool sparse) {
    off_t slots = start_of(section, offsetof(struct trace_buffer, sections[0].slots));
    off_t records = start_of(section, offsetof(struct trace_buffer, sections[0].records));
    if (!reserve(trace_buffer, slots, section_slots(section) * sizeof(uint32_t))) return false;
    return reserve(trace_buffer, records, sparse ? RESERVED_BYTES : section_room(section));
}

bool trace_reserve(int trace_buffer, const struct spec *spec) {
    /* A policy's filter, or an outer one, may deny the shim's call to allocate more space. */
    const uint8_t sparse = !spec_requirement(spec, CONTROL_SYSCALLS_ALLOW) &&
                           !spec_requirement(spec, CONTROL_SYSCALLS_DENY) && prctl(PR_GET_SECCOMP) == 0;
    if (ftruncate(trace_buffer, sizeof(struct trace_buffer)) < 0) return false;
    if (!reserve(trace_buffer, 0, sizeof(struct trace_buffer_head))) return false;
    if (pwrite(trace_buffer, &sparse, sizeof sparse, offsetof(struct trace_buffer_head, sparse)) !=
        sizeof sparse)
        return false;
    for (enum trace_section section = 0; section < SECTION_COUNT; section++) {
        bool used = section != SECTION_SUCCESSES || spec->invocation.trace == TRACE_ALL;
        if (used && !reserve_section(trace_buffer, section, sparse)) return false;
    }
    return true;
}

/* AddressSanitizer aborts a program unless the path of its first library holds "libasan.so". The option that
 * turns that off would not last, as programs and their tests set their own options. */
void trace_preload(strings *environment, enum trace_level level, const char *shim, const char *trace_buffer) {
    const char *theirs = environment_get(environment, "LD_PRELOAD");
    environment_set(environment, "LD_PRELOAD", theirs && *theirs ? text_format("%s:%s", theirs, shim) : shim);
    environment_set(environment, SHIM_VARIABLE,
                    text_format("%c%s", level == TRACE_ALL ? MAP_AT_ONCE : MAP_FIRST_AT_ONCE, trace_buffer));
}

/* NULL if the shim could not have written this record. */
static const char *target_of(const struct trace_record *record, const char *text) {
    union socket_address address = {0};
    char name[ENDPOINT_TEXT_SIZE];
    if (record->action >= ACTION_COUNT || !record->length) return NULL;
    if (record->action != ACTION_CONNECT) {
        bool bare_name = record->action == ACTION_RESOLVE ||
                         (record->action == ACTION_EXEC && !memchr(text, '/', record->length));
        if (memchr(text, '\0', record->length) || (!bare_name && *text != '/')) return NULL;
        return bare_name ? text_slice(text, record->length) : path_clean(text_slice(text, record->length));
    }
    memcpy(&address, text, record->length < sizeof address ? record->length : sizeof address);
    if (address.any.sa_family != AF_INET && address.any.sa_family != AF_INET6) return NULL;
    struct endpoint peer = socket_endpoint_of(&address);
    return text_format("%s", endpoint_text(&peer, name));
}

static void read_section(int trace_buffer, enum trace_section section, uint32_t used, uint32_t *cursor,
                         struct trace *out) {
    size_t first = cursor ? *cursor : 0, end = used < section_room(section) ? used : section_room(section),
           size = end > first ? end - first : 0;
    char *records = arena_alloc(size, 1);
    off_t start = start_of(section, offsetof(struct trace_buffer, sections[0].records) + first);
    ssize_t got = size ? pread(trace_buffer, records, size, start) : 0;
    out->dropped[section] += got != (ssize_t)size;
    for (size_t at = 0; got > 0 && at + sizeof(struct trace_record) <= (size_t)got;) {
        struct trace_record record;
        memcpy(&record, records + at, sizeof record);
        bool fits = record.length <= (size_t)got - at - sizeof record;
        if (cursor && (!fits || !record.count || out->events.count >= MAX_READ_AT_ONCE)) return;
        const char *target = fits && record.count ? target_of(&record, records + at + sizeof record) : NULL;
        if (target)
            PUSH(&out->events,
                 (struct trace_event){record.action, record.errnum, target, record.count, out->events.count});
        out->dropped[section] += record.count && !target;
        at += trace_record_size(record.length);
        if (cursor) *cursor = (uint32_t)(first + at);
    }
}

static int compare_content(const void *left, const void *right) {
    const struct trace_event *a = left, *b = right;
    int order = strcmp(a->target, b->target);
    return order ? order : a->action != b->action ? (int)a->action - (int)b->action : a->errnum - b->errnum;
}

static int compare_order(const void *left, const void *right) {
    const struct trace_event *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

static void merge_repeats(struct trace *trace) {
    struct trace_event *items = trace->events.items;
    size_t kept = 0;
    SORT(&trace->events, compare_content);
    EACH (event, &trace->events) {
        if (kept && compare_content(&items[kept - 1], event) == 0)
            items[kept - 1].count += event->count;
        else
            items[kept++] = *event;
    }
    trace->events.count = kept;
    SORT(&trace->events, compare_order);
}

struct trace trace_read(int trace_buffer, struct trace_cursor *cursor) {
    const size_t counters = offsetof(struct trace_buffer_head, whole);
    struct trace_buffer_head head;
    if (pread(trace_buffer, &head, counters, 0) != (ssize_t)counters)
        return (struct trace){.unavailable = "its records were destroyed"};
    struct trace trace = {.processes = head.processes};
    if (!head.processes)
        trace.unavailable = "no process loaded it; the program is static, or was never executed";
    for (enum trace_section section = 0; section < SECTION_COUNT; section++) {
        trace.dropped[section] = head.dropped[section];
        read_section(trace_buffer, section, head.used[section], cursor ? &cursor->offsets[section] : NULL,
                     &trace);
    }
    merge_repeats(&trace);
    return trace;
}
