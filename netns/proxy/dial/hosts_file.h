/* Looks a name up in the text of a hosts(5) file. Pure. c-ares can read only /etc/hosts itself. */
#pragma once

#include "base/format/codec.h"
#include "policy/net/address.h"

/* Finds the next line that has `name`, and leaves `*text` after it. */
MUST_USE bool hosts_file_next(struct bytes *text, const char *name, struct address *out);
