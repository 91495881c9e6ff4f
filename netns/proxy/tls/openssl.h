#pragma once

#include "netns/proxy/cipher.h"

extern const struct ciphers openssl_ciphers;
