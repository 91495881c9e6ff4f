/* The built-in filter, as generate.c has compiled it. `groups` is a set of RULE_GROUP bits. RULES_BASE and
 * RULES_ALLOWLIST are always in it. */
#pragma once

#include "backends/linux/seccomp/rule.h"
#include "base/format/codec.h"

#include <linux/seccomp.h>

/* BPF for a filter that has a listener. */
struct bytes built_in_filter(unsigned groups);
/* The same with EPERM in place of each notification. */
struct bytes built_in_filter_without_listener(unsigned groups);
/* The same, but it leaves chmod to the file mediator outside, which can tell a directory from a file. */
struct bytes built_in_filter_for_guest(unsigned groups);
/* The rule that decides a call, or NULL if it gets ENOSYS. It is RULE_PASS only if the call is allowed. */
const struct call_rule *built_in_rule(unsigned groups, const struct seccomp_data *call);
/* Whether it is a call of another architecture, to which no rule applies. */
bool built_in_is_foreign(const struct seccomp_data *call);
