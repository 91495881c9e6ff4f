/* Finds a credential that is not ours in a request to a bound host, with which a job could upload to another
 * account. These allocate from the current arena. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/network_spec.h"

/* Where the request has one, as in "the header x-api-key"; or NULL. It is never the credential itself. */
const char *exclusive_find_foreign(const struct network_spec *network, const struct endpoint *to,
                                   struct bytes fields, struct bytes query);

/* `name` is in lower case. */
bool exclusive_is_credential_parameter(const char *name);
/* What follows a word such as Bearer. */
const char *exclusive_without_scheme(const char *value);
/* NAME=VALUE with no white space or quotes around either. */
const char *exclusive_plain_cookie(const char *pair);
