/* What the plan's Landlock rules say of a real path. */
#pragma once

#include "backends/linux/file_mediator/call.h"
#include "backends/linux/launch/plan.h"

/* The rights and flags of the deepest rule that lets files be written at `path`, or 0. */
uint32_t area_of(const char *path);
/* The same for the directory that holds a target, or 0 if it has none. */
uint32_t area_of_name(const struct target *target);
/* Whether the mediator has to make a change in an area with those flags, since the kernel would refuse it or
 * make it elsewhere. */
bool area_is_ours(uint32_t area, const struct call *call);
/* The top of the outermost guarded rule that holds `path`, or NULL. */
const char *area_guarded_top(const char *path);
/* The rights of all the rules that hold `path`. */
uint32_t area_rights(const char *path);
/* Whether the file at `path` is the sandbox's own, to which no rule of the policy applies. */
bool area_is_private(const char *path);
bool area_holds_a_rule(const char *directory);
/* Whether the program inherited a descriptor of the file, with that access. */
bool area_is_inherited(const struct stat *status, bool reading, bool writing);
