/* The tokens and passwords in a repository's git config. */
#pragma once

#include <stdbool.h>

bool git_secrets_present(const char *config);
/* The same text, but that a URL has no login, and any other secret is an empty value. It ends where the
 * config stops being well-formed. */
const char *git_secrets_hide(const char *config);
/* `edited` is a change of what git_secrets_hide gave for `original`. Puts each secret back where what stood
 * for it is still there. */
const char *git_secrets_restore(const char *original, const char *edited);
