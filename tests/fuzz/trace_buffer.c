/* The shim's records, which the sandboxed program can fill with anything. */
#include "backends/common/trace.h"
#include "tests/fuzz/common/input.h"

#include <unistd.h>

/* The input holds the counters and then the records. Each part is written at its offset in the file. */
void fuzz(struct bytes input) {
    const size_t counters = offsetof(struct trace_buffer_head, whole);
    if (input.length < counters) return;
    int fd = input_file((struct bytes){input.data, counters});
    REQUIRE(pwrite(fd, (const char *)input.data + counters, input.length - counters,
                   offsetof(struct trace_buffer, sections[0].records)) >= 0);
    struct trace_cursor cursor = {0};
    while (trace_read(fd, &cursor).events.count) continue;
    struct trace trace = trace_read(fd, NULL);
    EACH (event, &trace.events) REQUIRE(event->action < ACTION_COUNT && *text_printable(event->target));
}
