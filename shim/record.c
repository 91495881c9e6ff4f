/* Writes records to the trace buffer. Many processes and signal handlers do so at once, and any of them may
 * die half way. */
#include "base/os/raw_syscall.h"
#include "shim/shim.h"
#include "shim/split_path.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The directory is held on the stack, which in a signal handler may be small. */
enum { MAX_DIRECTORY = 1024, MAX_PATH = 4096, MAX_PROBES = 32, MAX_ERRNO = 4095, LARGEST_PAGE = 1 << 16 };

static struct trace_buffer *trace_buffer;
static bool map_deferred, quiet;
/* A copy, since programs overwrite their environment to set their title. */
static char trace_buffer_path[MAX_TRACE_BUFFER_PATH];

static uint32_t add(uint32_t *counter, uint32_t amount) {
    return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

static long open_restarting(const char *path, int flags) {
    long fd = -EINTR;
    while (fd == -EINTR) fd = raw_syscall(SYS_openat, AT_FDCWD, (long)path, flags | O_CLOEXEC, 0, 0);
    return fd;
}

/* Counts this process's seccomp filters, or returns 0. It uses only system calls that the loader has just
 * made, which any filter must therefore allow. */
static uint32_t count_filters(void) {
    static const char key[] = "\nSeccomp_filters:\t";
    char chunk[256];
    uint32_t count = 0, matched = 0;
    long fd = open_restarting("/proc/self/status", O_RDONLY);
    for (long got; fd >= 0 && (got = raw_syscall(SYS_read, fd, (long)chunk, sizeof chunk, 0, 0)) > 0;)
        for (const volatile char *at = chunk; at < chunk + got; at++) {
            char byte = *at; /* NOLINT(clang-analyzer-core.uninitialized.Assign): the kernel wrote it */
            if (!key[matched] && byte >= '0' && byte <= '9')
                count = count * 10 + (uint32_t)(byte - '0');
            else
                matched = byte == key[matched] ? matched + 1 : byte == *key;
        }
    if (fd >= 0) raw_syscall(SYS_close, fd, 0, 0, 0, 0);
    return count;
}

/* Leaves `trace_buffer` NULL if that cannot be done now. */
static void map_trace_buffer(void) {
    long fd = open_restarting(*trace_buffer_path ? trace_buffer_path : TRACE_BUFFER_PATH, O_RDWR);
    map_deferred = fd == -EMFILE && map_deferred;
    if (fd < 0) return;
    long address = raw_syscall(SYS_mmap, 0, sizeof *trace_buffer, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    raw_syscall(SYS_close, fd, 0, 0, 0, 0);
    if (address < 0 && address >= -MAX_ERRNO) return;
    struct trace_buffer *mapped = (struct trace_buffer *)address; /* NOLINT(performance-no-int-to-ptr) */
    add(&mapped->head.processes, 1);
    /* A filter outlives exec. */
    uint32_t usual = __atomic_load_n(&mapped->head.usual_filters, __ATOMIC_RELAXED);
    quiet = usual && count_filters() != usual;
    trace_buffer = mapped;
}

char *find_variable(const char *name) {
    for (char **entry = environ; entry && *entry; entry++) {
        size_t same = 0;
        while (name[same] && (*entry)[same] == name[same]) same++;
        if (!name[same]) return *entry + same;
    }
    return NULL;
}

/* Mapping the trace buffer is a third of what the shim adds to an exec, and many programs never fail a call.
 * So only the first process maps it at once, to show that the shim was loaded. */
__attribute__((constructor)) static void start(void) {
    char *when = find_variable(SHIM_VARIABLE "=");
    map_deferred = when && *when == MAP_ON_FAILURE;
    if (when && *when == MAP_FIRST_AT_ONCE) *when = MAP_ON_FAILURE;
    for (size_t i = 0; when && *when && when[i + 1] && i + 1 < sizeof trace_buffer_path; i++)
        trace_buffer_path[i] = when[i + 1];
    if (!map_deferred) map_trace_buffer();
}

void note_map_now(void) {
    if (!map_deferred) return;
    map_trace_buffer();
    map_deferred = false;
}

void note_go_quiet(void) {
    note_map_now();
    if (trace_buffer && !quiet && !trace_buffer->head.usual_filters)
        __atomic_store_n(&trace_buffer->head.usual_filters, count_filters(), __ATOMIC_RELAXED);
    quiet = true;
}

bool note_can_record_early(const char *path) {
    char byte = 0;
    return trace_buffer && trace_buffer->head.wants_successes && !quiet &&
           raw_syscall(SYS_readlinkat, AT_FDCWD, (long)path, (long)&byte, 1, 0) != -EFAULT;
}

bool note_is_filtered(void) {
    if (map_deferred) map_trace_buffer();
    return quiet;
}

bool note_has_no_mounts(void) { return *trace_buffer_path; }

bool note_is_quiet(void) { return note_is_filtered() || !trace_buffer; }

static bool is_in_visible_directory(const struct split_path *text) {
    const char *list = trace_buffer->head.whole;
    for (uint32_t at = 0; at < WHOLE_BYTES && list[at];) {
        uint32_t length = (uint32_t)length_of(list + at, WHOLE_BYTES - at);
        if (length < text->length && split_path_at(text, length) == '/' &&
            split_path_starts_with(text, list + at, length))
            return true;
        at += length + 1;
    }
    return false;
}

static bool matches(const struct trace_record *record, const struct trace_record *head,
                    const struct split_path *text) {
    return record->length == head->length && record->action == head->action &&
           record->errnum == head->errnum && split_path_starts_with(text, record->text, text->length);
}

/* On a full file system this fails, where a write would raise SIGBUS. */
static bool provide_storage(const struct trace_record *record, uint32_t size) {
    size_t lead = (size_t)((const char *)record - (const char *)trace_buffer) % LARGEST_PAGE;
    return !quiet && raw_syscall(SYS_madvise, (long)record - (long)lead, (long)(lead + size),
                                 MADV_POPULATE_WRITE, 0, 0) == 0;
}

static uint32_t *no_room(enum trace_section section) {
    if (section == SECTION_MISSES) __atomic_store_n(&trace_buffer->head.crowded, 1, __ATOMIC_RELAXED);
    return NULL;
}

static uint32_t *create(enum trace_section section, uint32_t *slot, const struct trace_record *head,
                        const struct split_path *text) {
    uint32_t *used = &trace_buffer->head.used[section], size = trace_record_size(text->length),
             limit = section_room(section) - size;
    uint32_t offset = __atomic_load_n(used, __ATOMIC_RELAXED) <= limit ? add(used, size) : UINT32_MAX;
    if (offset > limit || offset % RECORD_ALIGNMENT) return no_room(section);
    struct trace_record *record = (struct trace_record *)(trace_buffer->sections[section].records + offset);
    if (trace_buffer->head.sparse && offset + size > RESERVED_BYTES && !provide_storage(record, size))
        return NULL;
    /* Write the length first, so that a reader can skip a record that was never finished. */
    *record = *head;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    for (uint32_t i = 0; i < text->length; i++) record->text[i] = split_path_at(text, i);
    /* If another process adds the same record at once, the supervisor merges the two. */
    __atomic_store_n(slot, offset + 1, __ATOMIC_RELEASE);
    return &record->count;
}

static uint32_t *find_or_create(enum trace_section section, const struct trace_record *head,
                                const struct split_path *text) {
    uint32_t hash = split_path_hash(text, head->action),
             limit = section_room(section) - trace_record_size(text->length);
    uint32_t slots = section_slots(section);
    for (uint32_t probe = 0; probe < MAX_PROBES; probe++) {
        uint32_t *slot = &trace_buffer->sections[section].slots[(hash + probe) % slots];
        uint32_t held = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (!held) return create(section, slot, head, text);
        if (held - 1 > limit || (held - 1) % RECORD_ALIGNMENT) continue;
        struct trace_record *record =
            (struct trace_record *)(trace_buffer->sections[section].records + held - 1);
        if (matches(record, head, text)) return &record->count;
    }
    return no_room(section);
}

/* `text` is NULL if the path could not be determined. The call is then counted as dropped. */
static uint32_t *record(enum action action, int errnum, const struct split_path *text) {
    enum trace_section section = !errnum ? SECTION_SUCCESSES
                                 : errnum == ENOENT && text && is_in_visible_directory(text)
                                     ? SECTION_MISSES
                                     : SECTION_FAILURES;
    /* A git checkout looks up tens of thousands of missing names. Once the section is full, searching it for
     * a duplicate is not worth the time. */
    bool crowded =
        section == SECTION_MISSES && __atomic_load_n(&trace_buffer->head.crowded, __ATOMIC_RELAXED);
    uint32_t *count =
        text && !crowded
            ? find_or_create(
                  section,
                  &(struct trace_record){0, (uint16_t)text->length, (uint8_t)action, (uint8_t)errnum}, text)
            : NULL;
    add(count ? count : &trace_buffer->head.dropped[section], 1);
    return count;
}

/* Only errors that the sandbox can cause are recorded. After any other, the arguments may not be readable. */
static bool is_wanted(enum action action, int errnum) {
    if (!errnum) return trace_buffer && action != ACTION_LOOK && trace_buffer->head.wants_successes;
    bool refusal = errnum == ENOENT || errnum == EACCES || errnum == EROFS || errnum == EBUSY ||
                   errnum == ENETUNREACH || errnum == ECONNREFUSED;
    if (refusal && map_deferred) map_trace_buffer();
    return refusal && trace_buffer;
}

uint32_t *note_bytes(enum action action, const void *bytes, size_t length, int errnum) {
    if (!bytes || !is_wanted(action, errnum)) return NULL;
    return record(action, errnum,
                  length < MAX_PATH ? &(struct split_path){bytes, bytes, 0, (uint32_t)length} : NULL);
}

/* Writes the directory's path, with a trailing slash and no NUL. Returns the length, or 0. */
static uint32_t name_directory(int directory, char out[MAX_DIRECTORY]) {
    char link[] = "/proc/self/fd/0123456789", *end = link + sizeof "/proc/self/fd/";
    for (int rest = directory; rest > 9; rest /= 10) end++;
    *end = '\0';
    for (int rest = directory; rest >= 0 && end[-1] != '/'; rest /= 10) *--end = (char)('0' + rest % 10);
    *out = '\0';
    long length = -EINTR;
    while (length == -EINTR)
        length = directory == AT_FDCWD
                     ? raw_syscall(SYS_getcwd, (long)out, MAX_DIRECTORY, 0, 0, 0)
                     : raw_syscall(SYS_readlinkat, NOT_REDIRECTED, (long)link, (long)out, MAX_DIRECTORY, 0);
    length -= directory == AT_FDCWD;
    if (length <= 0 || length >= MAX_DIRECTORY || *out != '/') return 0;
    out[length] = '/';
    return (uint32_t)length + 1;
}

__attribute__((noinline)) static uint32_t *record_relative(enum action action, int directory,
                                                           const char *path, uint32_t length, int errnum) {
    char start[MAX_DIRECTORY];
    uint32_t start_length = quiet ? 0 : name_directory(directory, start);
    return record(action, errnum,
                  start_length ? &(struct split_path){start, path, start_length, start_length + length}
                               : NULL);
}

uint32_t *note_path(enum action action, int directory, const char *path, int errnum) {
    if (!path || !is_wanted(action, errnum) || !*path) return NULL;
    uint32_t length = (uint32_t)length_of(path, MAX_PATH);
    return *path == '/' ? note_bytes(action, path, length, errnum)
                        : record_relative(action, directory, path, length, errnum);
}
