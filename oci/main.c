#include "base/fd.h"
#include "base/screen.h"
#include "base/version.h"
#include "oci/commands.h"
#include "oci/paths.h"
#include "runner/explain/policy_keys.h"
#include "runner/log.h"

#include <fcntl.h>
#include <sys/auxv.h>

static const char usage[] =
    "Runs a container in a sandbox. Its policy is the one that its annotation io.aasm.policy names, or else "
    "default.yaml. As a runtime, aasm-oci passes every command and flag on to runc or crun.\n"
    "\n"
    "Usage:\n"
    "  aasm-oci [OPTIONS] RUNTIME_ARGUMENTS...\n"
    "  aasm-oci hook precreate|createRuntime|poststop [OPTIONS]\n"
    "\n"
    "Options:\n"
    "  --aasm-policy-dir=DIR\tholds NAME.yaml (default $AASM_OCI_POLICY_DIR, else /etc/aasm/oci)\n"
    "  --aasm-state-dir=DIR\tgets the receipts (default $AASM_STATE_DIR, else ~/.aasm)\n"
    "  --aasm-sign-key=FILE\tsigns each receipt (default $AASM_OCI_SIGN_KEY)\n"
    "  --aasm-runtime=PROGRAM\tthe real runtime (default $AASM_OCI_RUNTIME, else runc or crun on PATH)\n"
    "  --aasm-help\tprint this; --help adds the runtime's help\n"
    "  --aasm-version\tprint aasm's version; --version prints the runtime's\n"
    "\n"
    "For more, read man aasm-oci.\n";

/* Our helpers are found from the program's own path. */
static int enter_from_alias(char **command) {
    strings argv = {0};
    PUSH(&argv, INSIDE_PROGRAM);
    PUSH(&argv, ENTER_WORD);
    for (; *command; command++) PUSH(&argv, *command);
    PUSH(&argv, NULL);
    execveat(AT_FDCWD, INSIDE_PROGRAM, (char *const *)argv.items, environ, 0);
    log_line("error: refusing to launch: cannot run " INSIDE_PROGRAM ": %s", strerror(errno));
    return STATUS_REFUSED;
}

int main(int argc, char **argv) {
    struct settings settings;
    struct error err;
    strings words = {0};
    if (argc < 1 || !fd_fill_standard()) return STATUS_REFUSED;
    policy_keys_use();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (text_equal((const char *)getauxval(AT_EXECFN), INSIDE_ALIAS)) return enter_from_alias(argv);
    if (argc > 2 && text_equal(argv[1], ENTER_WORD)) return oci_enter(argv + 2);
    if (argc == 2 && text_equal(argv[1], "--aasm-version")) return print_text(version_line("aasm-oci"));
    if (!settings_read(argv + 1, &settings, &words, &err)) {
        log_line("error: %s", err.text);
        return STATUS_USAGE;
    }
    bool hook = words.count && text_equal(words.items[0], "hook");
    if (settings.help || !words.count || (hook && strings_contain(&words, "--help")))
        return print_text(screen_help(STDOUT_FILENO, usage));
    bool both_help = words.count == 1 && (strings_contain(&words, "--help") || strings_contain(&words, "-h"));
    if (both_help && print_text(text_format("%s\n", screen_help(STDOUT_FILENO, usage))))
        return STATUS_INVALID;
    return hook ? oci_hook(&settings, &(strings){words.items + 1, words.count - 1, 0})
                : oci_runtime(&settings, &words);
}
