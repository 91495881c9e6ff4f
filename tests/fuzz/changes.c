/* The files of a store of held versions. What decodes has to encode to the bytes that it came from. */
#include "backends/changes/patch.h"
#include "backends/changes/stored.h"
#include "backends/changes/view.h"
#include "tests/fuzz/common/input.h"

static bool round_trips(struct bytes input, stored_layout *layout, void *value) {
    struct error err;
    if (!stored_decode(input, layout, value, &err)) return false;
    struct bytes again = stored_encode(layout, value);
    REQUIRE(again.length == input.length && memcmp(again.data, input.data, input.length) == 0);
    return true;
}

void fuzz(struct bytes input) {
    change_set set = {0};
    round_trips(input, code_view, &(struct view){0});
    round_trips(input, code_placeholders, &(placeholder_list){0});
    if (!round_trips(input, code_change_set, &set)) return;
    EACH (change, &set) {
        const char *name = patch_quote("a/", patch_name("/project", change->path));
        REQUIRE(change_set_find(&set, change->path) >= change);
        REQUIRE(text_equal(name, text_printable(name)));
        patch_remark(&set, change);
    }
}
