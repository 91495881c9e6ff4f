#pragma once

#include "netns/proxy/tls/tls_ops.h"

extern const struct tls_ops openssl_tls_ops;
