/* Other programs' settings, and lock files. The first byte chooses the format. */
#include "base/format/url.h"
#include "policy/setup/settings_file.h"
#include "runner/run/lock_files.h"
#include "tests/fuzz/common/input.h"

void fuzz(struct bytes input) {
    const char *whole = text_slice(input.data, input.length), *text = whole + !!*whole;
    unsigned choice = (unsigned char)*whole;
    enum settings_format format = FORMAT_INI + choice % (FORMAT_XML - FORMAT_INI + 1);
    toml_entries values = {0}, again = {0};
    const char *clean = url_without_secrets(text);
    REQUIRE(!clean || strlen(clean) <= strlen(text));
    text_may_hold_token(text);
    lock_file_packages(choice % 2 ? LOCK_GO : LOCK_NPM, text, "/nonexistent");
    if (settings_file_parse(format, text, &values)) return;
    const char *copy = settings_file_format(format, &values);
    if (format == FORMAT_XML && values.count)
        REQUIRE(!settings_file_parse(format, copy, &again) && again.count <= values.count);
}
