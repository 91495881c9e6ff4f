#include "base/version.h"

#include "base/text.h"

const char version_revision[] =
#include "revision.inc"
    ;

const char *version_line(const char *program) {
    return text_format("%s " AASM_VERSION " (%s)\n", program, version_revision);
}
