/* Java's JKS trust store. Every Java reads it, and without a password. */
#pragma once

#include "base/format/codec.h"

bool keystore_is_one(struct bytes content);
/* The entries of `base`, which is a JKS file or is empty, and then `certificates`, which are PEM blocks. */
struct bytes keystore_extend(struct bytes base, const strings *certificates);
