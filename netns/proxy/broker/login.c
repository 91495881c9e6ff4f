#include "netns/proxy/broker/login.h"

struct login_exchange *login_begin(struct proxy *proxy, const struct endpoint *to,
                                   const struct http_request *request) {
    (void)proxy, (void)to, (void)request;
    return NULL;
}

struct decision login_rewrite_request(struct login_exchange *login, struct buf *body) {
    (void)login, (void)body;
    return decision_refusing(VERDICT_FAILED, "no login is brokered");
}

struct decision login_rewrite_reply(struct login_exchange *login, unsigned status, struct buf *body) {
    (void)status;
    return login_rewrite_request(login, body);
}
