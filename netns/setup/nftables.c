/* The nftables rules. In the gateway namespace, this table for each address family redirects all TCP to the
 * proxy:
 *
 *   table aasm {
 *       chain redirect {
 *           type filter hook prerouting priority mangle;
 *           meta l4proto tcp tproxy to :PORT
 *       }
 *   }
 *
 * An engine can add an interface to a container that is running. So a container's own namespace gets this:
 *
 *   table inet aasm {
 *       chain input { type filter hook input priority mangle; iif != lo iif != eth0 drop }
 *       chain output { type filter hook output priority mangle; oif != lo oif != eth0 drop }
 *   }
 */
#include "netns/setup/setup.h"

#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <stdalign.h>

/* Each batch takes under 2 KiB. */
enum { BATCH_BYTES = 4096, PRIORITY_MANGLE = -150 };

static const char table[] = "aasm";

static struct nlmsghdr *begin_message(struct mnl_nlmsg_batch *batch, int type, uint8_t family, int flags) {
    struct nlmsghdr *message = mnl_nlmsg_put_header(mnl_nlmsg_batch_current(batch));
    message->nlmsg_type = (uint16_t)type;
    message->nlmsg_flags = (uint16_t)(NLM_F_REQUEST | flags);
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof *header);
    *header = (struct nfgenmsg){family, NFNETLINK_V0, htons(NFNL_SUBSYS_NFTABLES)};
    return message;
}

static void end_message(struct mnl_nlmsg_batch *batch) {
    if (!mnl_nlmsg_batch_next(batch)) arena_exhausted();
}

static struct nlmsghdr *begin_object(struct mnl_nlmsg_batch *batch, int type, uint8_t family) {
    return begin_message(batch, NFNL_SUBSYS_NFTABLES << 8 | type, family, NLM_F_CREATE);
}

struct expression {
    const char *name;
    struct {
        uint16_t type;
        uint32_t value;
    } numbers[2];
    uint16_t data_type; /* 0 if it has no data */
    bool drops;         /* its data is that verdict */
    struct bytes data;
};

static void put_drop(struct nlmsghdr *message) {
    struct nlattr *verdict = mnl_attr_nest_start(message, NFTA_DATA_VERDICT);
    mnl_attr_put_u32(message, NFTA_VERDICT_CODE, htonl(NF_DROP));
    mnl_attr_nest_end(message, verdict);
}

static void put_expression(struct nlmsghdr *message, const struct expression *expression) {
    struct nlattr *element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
    mnl_attr_put_strz(message, NFTA_EXPR_NAME, expression->name);
    struct nlattr *body = mnl_attr_nest_start(message, NFTA_EXPR_DATA);
    for (size_t i = 0; i < COUNT(expression->numbers) && expression->numbers[i].type; i++)
        mnl_attr_put_u32(message, expression->numbers[i].type, htonl(expression->numbers[i].value));
    if (expression->data_type) {
        struct nlattr *data = mnl_attr_nest_start(message, expression->data_type);
        if (expression->drops)
            put_drop(message);
        else
            mnl_attr_put(message, NFTA_DATA_VALUE, expression->data.length, expression->data.data);
        mnl_attr_nest_end(message, data);
    }
    mnl_attr_nest_end(message, body);
    mnl_attr_nest_end(message, element);
}

static void add_table(struct mnl_nlmsg_batch *batch, uint8_t family) {
    mnl_attr_put_strz(begin_object(batch, NFT_MSG_NEWTABLE, family), NFTA_TABLE_NAME, table);
    end_message(batch);
}

static void add_chain(struct mnl_nlmsg_batch *batch, uint8_t family, const char *chain, uint32_t at) {
    struct nlmsghdr *message = begin_object(batch, NFT_MSG_NEWCHAIN, family);
    mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, table);
    mnl_attr_put_strz(message, NFTA_CHAIN_NAME, chain);
    struct nlattr *hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
    mnl_attr_put_u32(message, NFTA_HOOK_HOOKNUM, htonl(at));
    mnl_attr_put_u32(message, NFTA_HOOK_PRIORITY, htonl((uint32_t)PRIORITY_MANGLE));
    mnl_attr_nest_end(message, hook);
    end_message(batch);
}

static struct nlmsghdr *add_rule(struct mnl_nlmsg_batch *batch, uint8_t family, const char *chain,
                                 const struct expression *expressions, size_t count) {
    struct nlmsghdr *message = begin_object(batch, NFT_MSG_NEWRULE, family);
    mnl_attr_put_strz(message, NFTA_RULE_TABLE, table);
    mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain);
    struct nlattr *list = mnl_attr_nest_start(message, NFTA_RULE_EXPRESSIONS);
    for (size_t i = 0; i < count; i++) put_expression(message, &expressions[i]);
    mnl_attr_nest_end(message, list);
    end_message(batch);
    return message;
}

/* These return their last message. */
static struct nlmsghdr *add_redirection(struct mnl_nlmsg_batch *batch, uint8_t family) {
    const uint8_t tcp = IPPROTO_TCP;
    const uint16_t port = htons(PROXY_PORT);
    const struct expression expressions[] = {
        {"meta", .numbers = {{NFTA_META_KEY, NFT_META_L4PROTO}, {NFTA_META_DREG, NFT_REG_1}}},
        {"cmp",
         {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_EQ}},
         NFTA_CMP_DATA,
         .data = {&tcp, sizeof tcp}},
        {"immediate", {{NFTA_IMMEDIATE_DREG, NFT_REG_1}}, NFTA_IMMEDIATE_DATA, .data = {&port, sizeof port}},
        {"tproxy", .numbers = {{NFTA_TPROXY_FAMILY, family}, {NFTA_TPROXY_REG_PORT, NFT_REG_1}}},
    };
    add_table(batch, family);
    add_chain(batch, family, "redirect", NF_INET_PRE_ROUTING);
    return add_rule(batch, family, "redirect", expressions, COUNT(expressions));
}

static struct nlmsghdr *add_redirections(struct mnl_nlmsg_batch *batch, const struct setup *setup) {
    struct nlmsghdr *last = add_redirection(batch, setup->extends ? NFPROTO_IPV6 : NFPROTO_IPV4);
    return setup->ipv6 && !setup->extends ? add_redirection(batch, NFPROTO_IPV6) : last;
}

static struct nlmsghdr *add_filter(struct mnl_nlmsg_batch *batch, const char *chain, uint32_t at,
                                   uint32_t interface) {
    const uint32_t loopback = LOOPBACK_INDEX, veth = SANDBOX_INDEX;
    const struct expression expressions[] = {
        {"meta", .numbers = {{NFTA_META_KEY, interface}, {NFTA_META_DREG, NFT_REG_1}}},
        {"cmp",
         {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_NEQ}},
         NFTA_CMP_DATA,
         .data = {&loopback, sizeof loopback}},
        {"cmp",
         {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_NEQ}},
         NFTA_CMP_DATA,
         .data = {&veth, sizeof veth}},
        {"immediate", {{NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT}}, NFTA_IMMEDIATE_DATA, .drops = true},
    };
    add_chain(batch, NFPROTO_INET, chain, at);
    return add_rule(batch, NFPROTO_INET, chain, expressions, COUNT(expressions));
}

static struct nlmsghdr *add_filters(struct mnl_nlmsg_batch *batch, const struct setup *setup) {
    (void)setup;
    add_table(batch, NFPROTO_INET);
    add_filter(batch, "input", NF_INET_LOCAL_IN, NFT_META_IIF);
    return add_filter(batch, "output", NF_INET_LOCAL_OUT, NFT_META_OIF);
}

typedef struct nlmsghdr *batch_content(struct mnl_nlmsg_batch *batch, const struct setup *setup);

static void fill_batch(struct mnl_nlmsg_batch *batch, batch_content *add, const struct setup *setup) {
    begin_message(batch, NFNL_MSG_BATCH_BEGIN, NFPROTO_UNSPEC, 0);
    end_message(batch);
    struct nlmsghdr *last = add(batch, setup);
    /* The kernel sends any error before this acknowledgement, so the first reply covers the whole batch. */
    last->nlmsg_flags |= NLM_F_ACK;
    begin_message(batch, NFNL_MSG_BATCH_END, NFPROTO_UNSPEC, 0);
    end_message(batch);
}

static bool commit_batch(struct mnl_nlmsg_batch *batch, struct error *err) {
    alignas(struct nlmsghdr) char reply[BATCH_BYTES];
    /* Left open until exit, because close would wait for the kernel to clean up after the transaction. */
    struct mnl_socket *netlink = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!netlink || mnl_socket_sendto(netlink, mnl_nlmsg_batch_head(batch), mnl_nlmsg_batch_size(batch)) < 0)
        return error_set(err, errno, "netlink");
    ssize_t size = mnl_socket_recvfrom(netlink, reply, sizeof reply);
    int result = size < 0 ? MNL_CB_ERROR : mnl_cb_run(reply, (size_t)size, 0, 0, NULL, NULL);
    /* An acknowledgement gives MNL_CB_STOP. */
    return result == MNL_CB_STOP || error_set(err, result == MNL_CB_ERROR ? errno : EPROTO, "add the rules");
}

static bool apply(batch_content *add, const struct setup *setup, struct error *err) {
    /* libmnl needs room past the limit, for the message that overflows it. */
    alignas(struct nlmsghdr) char buffer[2 * BATCH_BYTES] = {0};
    struct mnl_nlmsg_batch *batch = mnl_nlmsg_batch_start(buffer, BATCH_BYTES);
    if (!batch) arena_exhausted();
    fill_batch(batch, add, setup);
    bool committed = commit_batch(batch, err);
    mnl_nlmsg_batch_stop(batch);
    return committed;
}

bool redirect_tcp(struct setup *setup, struct error *err) { return apply(add_redirections, setup, err); }

bool filter_interfaces(struct setup *setup, struct error *err) {
    return !setup->filters || apply(add_filters, setup, err);
}
