/* Rules as sets: what one covers, and what two lists have in common. */
#pragma once

#include "policy/document.h"

/* Sorts by text and drops duplicates. Nested paths stay, since only a rule that names a credential path
 * grants it. */
void rules_normalise(rules *list);
const struct rule *rules_find(const rules *list, const char *text);
/* The deepest rule of a normalised list that `path` lies within, or NULL. */
const struct rule *rules_holding(const rules *list, const char *path);
/* The pattern of a resolved rule, which for a plain path has no glob. */
struct pattern rule_pattern(const struct rule *rule);
bool rule_is_lifted(const struct rule *rule, const char *path);
/* The first rule whose path or pattern covers `path`, and is not lifted there; or NULL. It takes linear time.
 */
const struct rule *rules_matching(const rules *list, const char *path);
/* A rule of a normalised list that covers all of `rule`, or NULL. */
const struct rule *rules_covering(const rules *list, enum entry_kind kind, const struct rule *rule);
/* Of two normalised lists; normalised. */
rules rules_intersect(const rules *a, const rules *b, enum entry_kind kind);
strings rules_texts(const rules *list);
