/* The log of a run's changes, which the file mediator writes, and the entry that is made of it. */
#include "backends/changes/history/check.h"
#include "backends/changes/history/replay.h"
#include "base/fd.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "tests/fuzz/common/input.h"

#include <fcntl.h>

static char directory[] = "/tmp/aasm-fuzz-XXXXXX";

static void remove_entry(void) { remove_tree(AT_FDCWD, directory); }

/* Both of its files lead to the input. */
static void make_entry(const char *input) {
    static bool is_made;
    if (is_made) return;
    is_made = true;
    REQUIRE(mkdtemp(directory) && atexit(remove_entry) == 0);
    REQUIRE(symlink(input, path_join(directory, "log")) == 0);
    REQUIRE(symlink(input, path_join(directory, "changes")) == 0);
}

void fuzz(struct bytes input) {
    struct error err;
    make_entry(input_path(input));
    struct history_entry entry = {directory, "run", .undone = ""}, stored = entry;
    REQUIRE(replay_log(&entry, &(struct replay_request){.project = "/absent"}, &err));
    EACH (change, &entry.changes)
        REQUIRE(path_within(change->path, "/absent") && !path_has_dotdot(change->path));
    REQUIRE(changes_reversed(&entry).count <= entry.changes.count);
    if (history_read(&stored, &err)) REQUIRE(changes_reversed(&stored).count <= stored.changes.count);
}
