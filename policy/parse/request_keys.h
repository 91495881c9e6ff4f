/* Reads network.http and network.git. */
#pragma once

#include "policy/parse/reader.h"

extern const struct key http_rule_keys[], git_rule_keys[];
key_reader read_request_rules;
