/* One nftables rule for each address family, as one transaction:
 *
 *   table aasm { chain redirect { type filter hook prerouting priority mangle; meta l4proto tcp tproxy to
 * :PORT } }
 */
#include "netns/setup/setup.h"

#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

enum { BATCH_BYTES = 4096, PRIORITY_MANGLE = -150 };

static const char table[] = "aasm", chain[] = "redirect";

struct batch {
    _Alignas(struct nlmsghdr) char bytes[BATCH_BYTES];
    struct nlmsghdr *last;
};

static struct nlmsghdr *begin(struct batch *batch, unsigned type, uint8_t family, unsigned flags) {
    struct nlmsghdr *previous = batch->last;
    struct nlmsghdr *message =
        mnl_nlmsg_put_header(previous ? mnl_nlmsg_get_payload_tail(previous) : batch->bytes);
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof *header);
    message->nlmsg_type = (uint16_t)type;
    message->nlmsg_flags = (uint16_t)(NLM_F_REQUEST | flags);
    *header = (struct nfgenmsg){family, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
    return batch->last = message;
}

static struct nlmsghdr *create(struct batch *batch, unsigned what, uint8_t family) {
    return begin(batch, NFNL_SUBSYS_NFTABLES << 8 | what, family, NLM_F_CREATE);
}

static void put_number(struct nlmsghdr *message, uint16_t type, uint32_t value) {
    mnl_attr_put_u32(message, type, htonl(value));
}

struct expression {
    const char *name;
    struct {
        uint16_t type;
        uint32_t value;
    } numbers[2];
    uint16_t data_type; /* 0 if it has no data */
    struct bytes data;
};

static void put_expression(struct nlmsghdr *message, const struct expression *expression) {
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
    mnl_attr_put_strz(message, NFTA_EXPR_NAME, expression->name);
    struct nlattr *body = mnl_attr_nest_start(message, NFTA_EXPR_DATA);
    for (size_t i = 0; i < COUNT(expression->numbers) && expression->numbers[i].type; i++)
        put_number(message, expression->numbers[i].type, expression->numbers[i].value);
    if (expression->data_type) {
        struct nlattr *data = mnl_attr_nest_start(message, expression->data_type);
        mnl_attr_put(message, NFTA_DATA_VALUE, expression->data.length, expression->data.data);
        mnl_attr_nest_end(message, data);
    }
    mnl_attr_nest_end(message, body);
    mnl_attr_nest_end(message, element);
}

static void add_rule(struct batch *batch, uint8_t family) {
    const uint8_t tcp = IPPROTO_TCP;
    const uint16_t port = htons(PROXY_PORT);
    const struct expression expressions[] = {
        {"meta", {{NFTA_META_KEY, NFT_META_L4PROTO}, {NFTA_META_DREG, NFT_REG_1}}, 0, {0}},
        {"cmp", {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_EQ}}, NFTA_CMP_DATA, {&tcp, sizeof tcp}},
        {"immediate", {{NFTA_IMMEDIATE_DREG, NFT_REG_1}}, NFTA_IMMEDIATE_DATA, {&port, sizeof port}},
        {"tproxy", {{NFTA_TPROXY_FAMILY, family}, {NFTA_TPROXY_REG_PORT, NFT_REG_1}}, 0, {0}},
    };
    struct nlmsghdr *message = create(batch, NFT_MSG_NEWRULE, family);
    mnl_attr_put_strz(message, NFTA_RULE_TABLE, table);
    mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain);
    struct nlattr *list = mnl_attr_nest_start(message, NFTA_RULE_EXPRESSIONS);
    for (size_t i = 0; i < COUNT(expressions); i++) put_expression(message, &expressions[i]);
    mnl_attr_nest_end(message, list);
}

static void add_table(struct batch *batch, uint8_t family) {
    mnl_attr_put_strz(create(batch, NFT_MSG_NEWTABLE, family), NFTA_TABLE_NAME, table);
    struct nlmsghdr *message = create(batch, NFT_MSG_NEWCHAIN, family);
    mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, table);
    mnl_attr_put_strz(message, NFTA_CHAIN_NAME, chain);
    struct nlattr *hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
    put_number(message, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    put_number(message, NFTA_HOOK_PRIORITY, (uint32_t)PRIORITY_MANGLE);
    mnl_attr_nest_end(message, hook);
    add_rule(batch, family);
}

bool redirect_tcp(struct setup *setup, struct error *err) {
    static struct batch batch;
    static struct mnl_socket *netlink;
    begin(&batch, NFNL_MSG_BATCH_BEGIN, NFPROTO_UNSPEC, 0);
    add_table(&batch, NFPROTO_IPV4);
    if (setup->ipv6) add_table(&batch, NFPROTO_IPV6);
    /* Failures are answered before it, so the first answer speaks for the whole batch. */
    batch.last->nlmsg_flags |= NLM_F_ACK;
    const char *end = mnl_nlmsg_get_payload_tail(begin(&batch, NFNL_MSG_BATCH_END, NFPROTO_UNSPEC, 0));

    netlink = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!netlink || mnl_socket_sendto(netlink, batch.bytes, (size_t)(end - batch.bytes)) < 0)
        return error_set(err, errno, "netlink");
    ssize_t got = mnl_socket_recvfrom(netlink, batch.bytes, sizeof batch.bytes);
    return (got > 0 && mnl_cb_run(batch.bytes, (size_t)got, 0, 0, NULL, NULL) == MNL_CB_STOP) ||
           error_set(err, errno, "add the tproxy rule");
}
