/* Faults in a regular expression for Rust's regex crate, with which Agent Assembly compiles
 * `sensitive_patterns`. */
#pragma once

/* NULL, or the first fault and its cure. Not checked: the names of groups and of Unicode classes, the
 * compiled size, and whatever follows the flag x. It does not recurse, and the time is linear in the length.
 */
const char *gateway_pattern_problem(const char *pattern);
