#include "netns/proxy/dns/look_up.h"

#include "netns/proxy/access.h"
#include "netns/sockets.h"

/* The sandbox chooses a service's name, and the host's name servers see it. RFC 6335 limits its length. */
enum { MAX_SERVICE_NAME = 15, MAX_SERVICES = 16 };

struct service {
    char name[MAX_SERVICE_NAME + 1];
    bool is_tcp;
    struct endpoint host;
};

/* For _SERVICE._tcp.HOST and _SERVICE._udp.HOST. */
static bool parse_service(const char *name, struct service *out) {
    size_t length = *name == '_' ? strspn(name + 1, "abcdefghijklmnopqrstuvwxyz0123456789-") : 0;
    if (!length || length > MAX_SERVICE_NAME) return false;
    const char *tcp = text_after(name + 1 + length, "._tcp."),
               *host = tcp ? tcp : text_after(name + 1 + length, "._udp.");
    *out = (struct service){.is_tcp = tcp};
    memcpy(out->name, name + 1, length);
    return host && endpoint_parse(host, strlen(host), 0, &out->host) && *out->host.name;
}

static bool admit_service(const struct service *service) {
    static char seen[MAX_SERVICES][sizeof service->name];
    for (size_t i = 0; i < MAX_SERVICES; i++) {
        if (!*seen[i]) memcpy(seen[i], service->name, sizeof service->name);
        if (text_equal(seen[i], service->name)) return true;
    }
    return false;
}

static struct dns_answer refuse(const struct proxy *proxy, enum verdict verdict, const struct endpoint *name,
                                const char *detail) {
    proxy_note(proxy, SUBJECT_NAME, verdict, name, detail);
    return (struct dns_answer){.code = DNS_NO_SUCH_NAME};
}

/* The name leaves the machine, so it counts as bytes sent. */
static struct dns_answer forward(struct proxy *proxy, const struct endpoint *name) {
    uint64_t ceiling = proxy->network.ceilings[CEILING_BYTES], *sent = &proxy->usage.totals.bytes_sent;
    if (ceiling && *sent + strlen(name->name) > ceiling) return refuse(proxy, VERDICT_BYTES, name, NULL);
    *sent += strlen(name->name);
    proxy_note(proxy, SUBJECT_NAME, VERDICT_ALLOWED, name, NULL);
    return (struct dns_answer){.code = DNS_OK, .is_forwarded = true};
}

/* Some services have no records here. The sandbox has no UDP. apt asks for HTTP's, and would then dial a
 * target that is not allowed, or name another host to it. A pin overrides the name servers. */
static struct dns_answer look_up_service(struct proxy *proxy, const struct endpoint *name,
                                         const struct service *service) {
    enum verdict own = egress_rule_on_name(&proxy->network, name),
                 host = egress_rule_on_name(&proxy->network, &service->host);
    if (own == VERDICT_DENYLIST) return refuse(proxy, own, name, NULL);
    const bool has_none = !service->is_tcp || text_equal(service->name, "http") ||
                          text_equal(service->name, "https") ||
                          egress_pin(&proxy->network, service->host.name);
    if (host == VERDICT_DENYLIST ||
        (host != VERDICT_ALLOWED && own != VERDICT_ALLOWED && !(has_none && access_asks(proxy))))
        return refuse(proxy, host, &service->host, NULL);
    if (has_none) return (struct dns_answer){.code = DNS_OK};
    if (own != VERDICT_ALLOWED && !admit_service(service))
        return refuse(proxy, VERDICT_CAPACITY, name,
                      "a run looks up at most 16 services beneath the names that it is allowed");
    return forward(proxy, name);
}

/* The user is asked when a client connects, and its port is known. Records would take a query that leaves the
 * machine, so they are refused. */
static struct dns_answer look_up_unlisted(struct proxy *proxy, const struct dns_question *question) {
    struct dns_answer answer = {.code = DNS_OK};
    if (question->type == DNS_TYPE_SRV || question->type == DNS_TYPE_TXT)
        proxy_note(proxy, SUBJECT_NAME, VERDICT_UNLISTED, &question->name, NULL);
    answer.has_address = question->type == DNS_TYPE_A &&
                         fake_ip_address(&proxy->unlisted_fake_ips, question->name.name, &answer.address);
    return answer;
}

/* If the entries for a name are all on denied ports, another port can still be asked about. */
static bool may_ask_about(const struct proxy *proxy, const struct endpoint *name) {
    return access_asks(proxy) && !endpoint_find(&proxy->network.denied, name);
}

struct dns_answer dns_look_up(struct proxy *proxy, const struct dns_question *question) {
    const struct endpoint *name = &question->name;
    struct dns_answer answer = {.code = DNS_OK};
    struct service service;
    if (!question->is_host_name) return refuse(proxy, VERDICT_UNLISTED, NULL, "it is not for a host name");
    /* Programs make reverse lookups on their own, and nobody would allow one, so no event is recorded. */
    if (text_ends_with(name->name, ".in-addr.arpa") || text_ends_with(name->name, ".ip6.arpa"))
        return (struct dns_answer){.code = DNS_NO_SUCH_NAME};
    if (endpoint_is_loopback(name))
        return (struct dns_answer){DNS_OK, question->type == DNS_TYPE_A, socket_loopback(AF_INET), false};
    if (proxy->has_expired) return refuse(proxy, VERDICT_EXPIRED, name, NULL);
    if (question->type == DNS_TYPE_SRV && parse_service(name->name, &service))
        return look_up_service(proxy, name, &service);
    enum verdict verdict = egress_rule_on_name(&proxy->network, name);
    if (verdict != VERDICT_ALLOWED)
        return may_ask_about(proxy, name) ? look_up_unlisted(proxy, question)
                                          : refuse(proxy, verdict, name, NULL);
    if ((question->type == DNS_TYPE_SRV || question->type == DNS_TYPE_TXT) &&
        !egress_pin(&proxy->network, name->name))
        return forward(proxy, name);
    proxy_note(proxy, SUBJECT_NAME, verdict, name, NULL);
    answer.has_address =
        question->type == DNS_TYPE_A && fake_ip_address(&proxy->fake_ips, name->name, &answer.address);
    return answer;
}
