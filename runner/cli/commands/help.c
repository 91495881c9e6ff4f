#include "runner/cli/commands/help.h"

#include "base/screen.h"
#include "runner/cli/options.h"
#include "runner/log.h"

int help_print(const char *about, unsigned audience, const char *closing) {
    bool is_brief = audience & (FOR_RUN | FOR_SHOW) && screen_for(STDOUT_FILENO).is_terminal;
    const char *help =
        is_brief ? text_format("%s%s\nFor every option, pipe this command to less, or read man aasm.\n",
                               about, options_common_help(audience))
                 : text_format("%s%s\n%sFor more, read man aasm.\n", about, options_help(audience), closing);
    return print_text(screen_help(STDOUT_FILENO, help));
}

int help_unknown_command(const char *parent, const char *word, const char *const *known) {
    const char *meant = word ? words_misspelt(known, word) : NULL;
    if (meant)
        log_line("error: unknown command \"%s\"; did you mean \"%s\"?", word, meant);
    else if (word)
        log_line("error: unknown command \"%s\"; %s --help lists them", word, parent);
    else
        log_line("error: %s needs one of these commands: %s", parent, words_join(known));
    return STATUS_USAGE;
}
