/* Build-time tool. Prints the files of policy/toolchains/ encoded, since parsing them would slow each start.
 */
#include "policy/setup/entry.h"

#include <stdio.h>

int main(int argc, char **argv) {
    toolchain_entries entries = {0};
    struct diagnostics found = {0};
    struct buffer encoded = {0};
    for (int i = 1; i < argc; i++) entries_add_file(&entries, argv[i], &found);
    EACH (error, &found.errors) fprintf(stderr, "%s\n", *error);
    EACH (entry, &entries) entry->source = "built in";
    CODE_EACH(&(struct codec){.output = &encoded}, &entries, code_toolchain_entry);
    for (size_t i = 0; i < encoded.length; i++)
        printf("%u,%s", (unsigned char)encoded.data[i], i % 32 ? "" : "\n");
    return found.error_count || fflush(stdout) != 0;
}
