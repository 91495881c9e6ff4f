/* Java's JKS trust store. Every Java reads it, and without a password. */
#pragma once

#include "base/format/codec.h"

bool keystore_is_one(struct bytes content);
/* Adds, as PEM blocks, the certificates that a JKS or PKCS #12 store holds unencrypted. */
void keystore_certificates(struct bytes content, strings *out);
/* The entries of `base`, which is a JKS file or is empty, and then `certificates`, which are PEM blocks. */
struct bytes keystore_extend(struct bytes base, const strings *certificates);
