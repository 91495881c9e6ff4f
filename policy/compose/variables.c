#include "policy/compose/variables.h"

#include "base/text.h"

const char *const variable_tokens[] = {VARIABLES(AS_TOKEN) NULL};

enum variable variable_split(const char *path, const char **rest) {
    for (enum variable variable = 0; variable_tokens[variable]; variable++) {
        *rest = text_after(path, variable_tokens[variable]);
        if (*rest && (!**rest || **rest == '/')) return variable;
    }
    *rest = path;
    return VARIABLE_NONE;
}
