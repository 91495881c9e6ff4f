/* Prints each of the launcher's steps as TABLE, a tab, and its name. */
#include "backends/linux/launch/launch.h"

#include <stdio.h>

static void list(const char *table, const struct step *step) {
    for (; step->name; step++) printf("%s\t%s\n", table, step->name);
}

int main(void) {
    list("first", first_steps);
    list("launcher", launcher_steps);
    list("init", init_steps);
    list("program", program_steps);
    list("subreaper", subreaper_steps);
    list("subreaper_program", subreaper_program_steps);
    list("exec_leader", exec_leader_steps);
    list("exec_program", exec_program_steps);
    return fflush(stdout) != 0;
}
