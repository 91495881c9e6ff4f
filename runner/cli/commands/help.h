/* --help, and what to say of a word that is no command. */
#pragma once

/* `about` and `closing` are in the form that screen_help takes. Returns an exit status. */
int help_print(const char *about, unsigned audience, const char *closing);
/* `known` ends with NULL. `word` is NULL if none was given. Returns an exit status. */
int help_unknown_command(const char *parent, const char *word, const char *const *known);
