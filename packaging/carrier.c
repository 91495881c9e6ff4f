/* In the tarball, this static program takes the place of each helper whose library has no static archive. It
 * runs that helper on the loader and the libraries that the tarball carries, ahead of any of the host's. */
#include "base/install.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *carried = path_join(path_parent(install_executable()), CARRIED_DIRECTORY);
    strings words = {0};
    PUSH(&words, path_join(carried, "ld.so"));
    PUSH(&words, "--inhibit-cache");
    PUSH(&words, "--library-path");
    /* By name, a colon in the directory's path would split it in two. */
    PUSH(&words, "$ORIGIN");
    PUSH(&words, path_join(carried, path_name(install_executable())));
    for (int i = 1; i < argc; i++) PUSH(&words, argv[i]);
    PUSH(&words, NULL);
    execv(words.items[0], (char *const *)words.items);
    fprintf(stderr, "aasm: error: cannot run %s: %s; unpack the tarball whole\n",
            text_printable(words.items[0]), strerror(errno));
    return STATUS_REFUSED;
}
