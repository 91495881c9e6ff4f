/* An index that a job wrote, and a command in git's config. */
#include "backends/linux/file_mediator/git/index.h"
#include "policy/host/git_commands.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    const char *problem = git_index_problem(input, SHA1_BYTES);
    REQUIRE(!problem || memcmp(input.data, "DIRC", 4) == 0);
    git_index_problem(input, SHA256_BYTES);
    const strings scripts =
        git_command_scripts(&(struct git_entry){"core.pager", text_slice(input.data, input.length)});
    EACH (script, &scripts) REQUIRE(**script);
}
