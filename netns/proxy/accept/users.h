/* The users whom a standalone proxy serves. */
#pragma once

#include "netns/proxy/proxy.h"

struct served_users {
    VEC(uid_t) ids;
    int diag;
};

/* Adds the proxy's own user, and checks that the kernel can tell users apart. Call it before confinement. */
MUST_USE bool users_prepare(struct served_users *users, const struct endpoint *listening, struct error *err);
/* If the client is not one of them, records that, answers it and closes `fd`. */
MUST_USE bool users_admit(const struct proxy *proxy, int fd, const struct endpoint *client,
                          const struct endpoint *dialled);
