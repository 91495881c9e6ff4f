/* Keeps what the program wrote to its private home or beside a grant, which would vanish with the run. */
#pragma once

#include "backends/event.h"

struct private_directory {
    const char *path; /* the real path that it stands in for */
    int parent;
    const char *name; /* in `parent` */
};
typedef VEC(struct private_directory) private_directories;

/* Call either once, after the program's last process has ended. They emit EVENT_KEPT if there is anything to
 * say. */
void kept_files_collect(const struct spec *spec, const private_directories *directories,
                        const struct event_sink *sink);
/* For a backend whose only such directory is the home. `home` may be an O_PATH descriptor. */
void kept_files_collect_home(const struct spec *spec, int home, const struct event_sink *sink);
