/* Decides how a question is answered, and records that. */
#pragma once

#include "netns/proxy/dns/message.h"
#include "netns/proxy/proxy.h"

struct dns_answer {
    enum dns_code code;
    bool has_address;
    struct address address;
    bool is_forwarded; /* the host's name servers have the records */
};

struct dns_answer dns_look_up(struct proxy *proxy, const struct dns_question *question);
