/* Stands in for each dynamic program on a node, whose own libraries may be missing or too old. It runs the
 * program of its own name in lib/, through the loader and the libraries there. */
#include "base/os/install.h"
#include "base/path.h"
#include "base/text.h"

#include <err.h>
#include <unistd.h>

/* As the loader's own failures, which callers know. */
enum { LOAD_FAILED = 127 };

int main(int argc, char **argv) {
    const char *self = install_executable();
    bool in_bin = text_equal(path_name(path_parent(self)), "bin");
    const char *libraries = in_bin ? install_path("lib") : path_join(path_parent(install_path(".")), "lib");
    strings words = {0};
    PUSH(&words, path_join(libraries, "ld.so"));
    PUSH(&words, "--inhibit-cache");
    PUSH(&words, "--library-path");
    PUSH(&words, libraries);
    PUSH(&words, path_join(libraries, path_name(self)));
    for (int i = 1; i < argc; i++) PUSH(&words, argv[i]);
    PUSH(&words, NULL);
    execv(words.items[0], (char *const *)words.items);
    err(LOAD_FAILED, "run %s", words.items[0]);
}
