#pragma once

#include "base/format/codec.h"
#include "policy/host/host_env.h"

/* Shows the text through $PAGER, or less. False, with nothing shown, if stdout is no terminal or there is no
 * pager. */
bool pager_show(const struct host_env *host_env, struct bytes text);
