#pragma once

#include "netns/proxy/tls/tls_ops.h"

extern const struct ciphers openssl_ciphers;
