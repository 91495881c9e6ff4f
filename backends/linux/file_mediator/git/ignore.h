/* Makes git inside pass over names that it must not add. */
#pragma once

#include "base/text.h"

/* A line of an ignore file that matches only this path, which is relative to that file's scope. NULL if none
 * can. */
const char *git_ignore_line(const char *relative);
/* Lists these real paths in the private home's global ignore file, in place of those that were listed before.
 */
void git_ignore_removed(const strings *paths);
