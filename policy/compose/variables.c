#include "policy/compose/variables.h"

#include "base/text.h"

const char *const variable_tokens[] = {VARIABLES(AS_TOKEN) NULL};

/* What follows ${NAME}, or $NAME. */
static const char *after_token(const char *path, const char *token) {
    if (*token != '$' || *path != '$' || path[1] == '{') return text_after(path, token);
    size_t length = strlen(token) - strlen("${}");
    return strncmp(path + 1, token + 2, length) == 0 ? path + 1 + length : NULL;
}

enum variable variable_split(const char *path, const char **rest) {
    for (enum variable variable = 0; variable_tokens[variable]; variable++) {
        *rest = after_token(path, variable_tokens[variable]);
        if (*rest && (!**rest || **rest == '/')) return variable;
    }
    *rest = path;
    return VARIABLE_NONE;
}
