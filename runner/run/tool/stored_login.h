/* The tokens in a tool's own files, which jobs can read and change. */
#pragma once

#include "policy/net/login_tokens.h"
#include "runner/run/tool/places.h"

/* Each value is a token, a placeholder or anything else. `is_unbrokered` says that there seems to be a login
 * of a shape that the profile does not know. */
struct login_tokens stored_login_read(const struct tool_places *places);
/* Puts placeholders for `tokens` in the shared files and in this project's, or in every project's. */
MUST_USE bool stored_login_hide(const struct tool_places *places, const struct login_tokens *tokens,
                                bool in_every_project, struct error *err);
