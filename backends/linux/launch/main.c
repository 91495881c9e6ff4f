/* aasm-launch CHANNEL_FD [--share-network] [--in-group] [--subreaper]
 * aasm-launch CHANNEL_FD --stage
 *
 * steps.c is the place to start an audit. */
#include "backends/linux/launch/launch.h"
#include "base/number.h"

#include <limits.h>
#include <stdio.h>

static bool read_arguments(char **words, struct launch *launch, bool *subreaper, bool *stage) {
    uint64_t channel = 0;
    if (!number_parse(*words, INT_MAX, &channel)) return false;
    launch->channel = (int)channel;
    while (*++words) {
        if (text_equal(*words, SHARE_NETWORK_ARGUMENT))
            launch->shares_network = true;
        else if (text_equal(*words, IN_GROUP_ARGUMENT))
            launch->in_group = true;
        else if (text_equal(*words, SUBREAPER_ARGUMENT))
            *subreaper = true;
        else if (text_equal(*words, STAGE_ARGUMENT))
            *stage = true;
        else
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    static struct launch launch = LAUNCH_NONE;
    bool subreaper = false, stage = false;
    if (argc < 2 || !read_arguments(argv + 1, &launch, &subreaper, &stage)) {
        fputs("aasm-launch is started by \"aasm run\", and has no use by itself\n", stderr);
        return STATUS_USAGE;
    }
    if (stage) {
        run_or_refuse(stage_steps, &launch);
        return 0;
    }
    if (subreaper) {
        launch.program_steps = subreaper_program_steps;
        run_or_refuse(subreaper_steps, &launch);
        start_and_serve(&launch);
    }
    launch.program_steps = program_steps;
    run_or_refuse(first_steps, &launch);
    if (launch.init) {
        run_or_refuse(launcher_steps, &launch);
        _exit(0);
    }
    run_or_refuse(init_steps, &launch);
    start_and_serve(&launch);
}
