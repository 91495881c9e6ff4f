/* One nftables rule for each address family, as one transaction:
 *
 *   table aasm { chain redirect { type filter hook prerouting priority mangle; meta l4proto tcp tproxy to
 * :PORT } }
 */
#include "netns/setup/setup.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

enum { ANSWER_BYTES = 4096, PRIORITY_MANGLE = -150 };

static const char table[] = "aasm", chain[] = "redirect";

typedef VEC(struct nl_msg *) messages;

/* Each message has a page, which none comes near to filling. */
static void must(bool done) {
    if (!done) arena_exhausted();
}

static struct nl_msg *begin(messages *batch, int type, uint8_t family, int flags) {
    struct nfgenmsg header = {family, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
    struct nl_msg *message = nlmsg_alloc_simple(type, NLM_F_REQUEST | flags);
    must(message && nlmsg_append(message, &header, sizeof header, NLMSG_ALIGNTO) == 0);
    return PUSH(batch, message);
}

static struct nl_msg *create(messages *batch, int what, uint8_t family) {
    return begin(batch, NFNL_SUBSYS_NFTABLES << 8 | what, family, NLM_F_CREATE);
}

static void put_number(struct nl_msg *message, uint16_t type, uint32_t value) {
    must(nla_put_u32(message, type, htonl(value)) == 0);
}

static void put_text(struct nl_msg *message, uint16_t type, const char *text) {
    must(nla_put_string(message, type, text) == 0);
}

static struct nlattr *open_nest(struct nl_msg *message, uint16_t type) {
    struct nlattr *nest = nla_nest_start(message, NLA_F_NESTED | type);
    must(nest);
    return nest;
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

static void put_expression(struct nl_msg *message, const struct expression *expression) {
    struct nlattr *element = open_nest(message, NFTA_LIST_ELEM);
    put_text(message, NFTA_EXPR_NAME, expression->name);
    struct nlattr *body = open_nest(message, NFTA_EXPR_DATA);
    for (size_t i = 0; i < COUNT(expression->numbers) && expression->numbers[i].type; i++)
        put_number(message, expression->numbers[i].type, expression->numbers[i].value);
    if (expression->data_type) {
        struct nlattr *data = open_nest(message, expression->data_type);
        must(nla_put(message, NFTA_DATA_VALUE, (int)expression->data.length, expression->data.data) == 0);
        nla_nest_end(message, data);
    }
    nla_nest_end(message, body);
    nla_nest_end(message, element);
}

static void add_rule(messages *batch, uint8_t family) {
    const uint8_t tcp = IPPROTO_TCP;
    const uint16_t port = htons(PROXY_PORT);
    const struct expression expressions[] = {
        {"meta", {{NFTA_META_KEY, NFT_META_L4PROTO}, {NFTA_META_DREG, NFT_REG_1}}, 0, {0}},
        {"cmp", {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_EQ}}, NFTA_CMP_DATA, {&tcp, sizeof tcp}},
        {"immediate", {{NFTA_IMMEDIATE_DREG, NFT_REG_1}}, NFTA_IMMEDIATE_DATA, {&port, sizeof port}},
        {"tproxy", {{NFTA_TPROXY_FAMILY, family}, {NFTA_TPROXY_REG_PORT, NFT_REG_1}}, 0, {0}},
    };
    struct nl_msg *message = create(batch, NFT_MSG_NEWRULE, family);
    put_text(message, NFTA_RULE_TABLE, table);
    put_text(message, NFTA_RULE_CHAIN, chain);
    struct nlattr *list = open_nest(message, NFTA_RULE_EXPRESSIONS);
    for (size_t i = 0; i < COUNT(expressions); i++) put_expression(message, &expressions[i]);
    nla_nest_end(message, list);
}

static void add_table(messages *batch, uint8_t family) {
    put_text(create(batch, NFT_MSG_NEWTABLE, family), NFTA_TABLE_NAME, table);
    struct nl_msg *message = create(batch, NFT_MSG_NEWCHAIN, family);
    put_text(message, NFTA_CHAIN_TABLE, table);
    put_text(message, NFTA_CHAIN_NAME, chain);
    struct nlattr *hook = open_nest(message, NFTA_CHAIN_HOOK);
    put_number(message, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    put_number(message, NFTA_HOOK_PRIORITY, (uint32_t)PRIORITY_MANGLE);
    nla_nest_end(message, hook);
    add_rule(batch, family);
}

bool redirect_tcp(struct setup *setup, struct error *err) {
    messages batch = {0};
    struct buffer bytes = {0};
    union {
        struct nlmsghdr header;
        char room[ANSWER_BYTES];
    } answer;
    begin(&batch, NFNL_MSG_BATCH_BEGIN, NFPROTO_UNSPEC, 0);
    add_table(&batch, NFPROTO_IPV4);
    if (setup->ipv6) add_table(&batch, NFPROTO_IPV6);
    /* Failures are answered before it, so the first answer speaks for the whole batch. */
    nlmsg_hdr(batch.items[batch.count - 1])->nlmsg_flags |= NLM_F_ACK;
    begin(&batch, NFNL_MSG_BATCH_END, NFPROTO_UNSPEC, 0);
    EACH (message, &batch) buffer_add(&bytes, nlmsg_hdr(*message), nlmsg_hdr(*message)->nlmsg_len);

    /* It stays open, since closing it would wait for the kernel to finish with the transaction. */
    int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_NETFILTER);
    if (netlink < 0 || send(netlink, bytes.data, bytes.length, 0) < 0)
        return error_set(err, errno, "netlink");
    ssize_t got = recv(netlink, &answer, sizeof answer, 0);
    int failure =
        got < 0 ? errno
        : got < (ssize_t)NLMSG_LENGTH(sizeof(struct nlmsgerr)) || answer.header.nlmsg_type != NLMSG_ERROR
            ? EPROTO
            : -((const struct nlmsgerr *)nlmsg_data(&answer.header))->error;
    return !failure || error_set(err, failure, "add the tproxy rule");
}
