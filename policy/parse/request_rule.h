/* Parses the entries of network.http and network.git, as the flags write them. Each function returns NULL, or
 * what is wrong and its cure. */
#pragma once

#include "policy/document.h"

enum { MAX_RULE_PATTERN_BYTES = 1024 };

/* METHOD[,METHOD] HOST[:PORT]/PATH */
const char *request_rule_parse_http(const char *text, struct rule *out);
/* HOST[:PORT]/REPO[#BRANCH] */
const char *request_rule_parse_git(const char *text, struct rule *out);
/* Adds the methods of a list such as "get, POST" or "*". */
const char *request_rule_parse_methods(const char *text, strings *out);
/* HOST[:PORT], or a URL with no path. */
const char *request_rule_parse_host(const char *text, struct host_pattern *out);
