/* Copies the SRV or TXT records of a name server's reply into ours. Nothing else of it passes, so the sandbox
 * never learns a real address. c-ares parses the reply, which has at most 65,535 bytes. */
#pragma once

#include "base/format/codec.h"
#include "netns/proxy/dns/message.h"

/* `message` is a DNS_OK reply of `length` bytes with no records, from dns_reply. Returns its new length. If
 * that would exceed `room`, it gets no records and is marked as truncated. */
size_t dns_add_records(uint8_t *message, size_t length, size_t room, enum dns_type type,
                       struct bytes upstream);
