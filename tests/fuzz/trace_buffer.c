/* The shim's records, which the tree can fill with anything. */
#include "backends/common/trace.h"
#include "tests/fuzz/common/input.h"

#include <unistd.h>

/* The counters, and then the posts, each at its place in the file. */
void fuzz(struct bytes input) {
    const size_t counters = offsetof(struct board_head, whole);
    if (input.length < counters) return;
    int fd = input_file((struct bytes){input.data, counters});
    REQUIRE(pwrite(fd, (const char *)input.data + counters, input.length - counters,
                   offsetof(struct board, sections[0].posts)) >= 0);
    struct trace trace = trace_read(fd);
    EACH (sighting, &trace.sightings)
        REQUIRE(sighting->action < ACTION_COUNT && *text_printable(sighting->target));
}
