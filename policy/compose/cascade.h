/* Combines documents whose lists are normalised. Most restrictive wins, in any order. */
#pragma once

#include "policy/document.h"

struct document *cascade(const documents *tiers);
/* Reports each name or variable that is given two values, and too many request rules. */
void cascade_check(const documents *tiers, struct diagnostics *found);
/* The origin of whatever in `document` keeps the grant `rule` of list `id` from holding in full, or NULL. */
const struct origin *cascade_forbids(const struct document *document, enum list_id id,
                                     const struct rule *rule);
/* Adds to the last of `tiers` without narrowing anything that they grant together. */
void cascade_extend(const documents *tiers, const struct document *additions);
/* Removes from a tool's profile the grants and settings that `tiers` state. It also removes the variables
 * that `tiers` or `flags` set. */
void cascade_keep_unstated(struct document *profile, const documents *tiers, const struct document *flags);
