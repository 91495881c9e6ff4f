/* Secrets in the URLs and commands that settings hold. */
#pragma once

#include <stdbool.h>

/* Strips the user information from each http or https URL in a text. NULL if a URL still looks as if it holds
 * a token or a password. */
const char *url_without_secrets(const char *text);
/* The same, but it does not search a URL's path or query. */
const char *url_without_login(const char *text);
/* Whether a text has a well-known token's prefix, a random-looking word, `user:password@host`, or a value for
 * a name such as `password`. */
bool text_may_hold_token(const char *text);
/* Whether a name ends as a secret's does: `repoPassword`, `GITHUB_TOKEN`, `api-key`. */
bool is_name_of_secret(const char *name);
