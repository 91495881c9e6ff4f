#include "netns/proxy/dns/records.h"

#define CARES_NO_DEPRECATED
#include <ares.h>

enum { FLAG_TRUNCATED = 0x02, ANSWER_COUNT_AT = DNS_COUNTS_AT + 2 };

struct writer {
    uint8_t *message;
    size_t length, room;
    size_t data_at; /* of the last record */
    uint16_t records;
    bool overflowed;
};

static void put(struct writer *writer, const void *data, size_t length) {
    writer->overflowed |= length > writer->room - writer->length;
    if (writer->overflowed) return;
    memcpy(writer->message + writer->length, data, length);
    writer->length += length;
}

static void put_number(struct writer *writer, uint16_t number) {
    put(writer, &(uint16_t){htons(number)}, sizeof number);
}

static void put_string(struct writer *writer, const void *data, size_t length) {
    put(writer, &(uint8_t){(uint8_t)length}, 1);
    put(writer, data, length);
}

static void store_number(uint8_t *at, size_t number) {
    memcpy(at, &(uint16_t){htons((uint16_t)number)}, sizeof(uint16_t));
}

static void begin_record(struct writer *writer, enum dns_type type) {
    const uint16_t fields[] = {
        DNS_POINTER << 8 | DNS_HEADER_BYTES, (uint16_t)type, DNS_CLASS_INTERNET, 0, DNS_TTL_SECONDS, 0};
    for (size_t i = 0; i < COUNT(fields); i++) put_number(writer, fields[i]);
    writer->data_at = writer->length;
    writer->records++;
}

static void set_data_length(const struct writer *writer) {
    if (!writer->overflowed)
        store_number(writer->message + writer->data_at - sizeof(uint16_t), writer->length - writer->data_at);
}

/* An empty target is the root, which says that there is no such service. */
static void put_service(struct writer *writer, const struct ares_srv_reply *service) {
    struct endpoint target = {0};
    if (*service->host &&
        (!endpoint_parse(service->host, strlen(service->host), 0, &target) || !*target.name || target.port))
        return;
    begin_record(writer, DNS_TYPE_SRV);
    put_number(writer, service->priority);
    put_number(writer, service->weight);
    put_number(writer, service->port);
    for (const char *label = target.name; *label;) {
        size_t length = strcspn(label, ".");
        put_string(writer, label, length);
        label += length + (label[length] == '.');
    }
    put_string(writer, "", 0);
    set_data_length(writer);
}

static int put_services(struct writer *writer, struct bytes upstream) {
    struct ares_srv_reply *services = NULL;
    int status = ares_parse_srv_reply(upstream.data, (int)upstream.length, &services);
    for (const struct ares_srv_reply *service = services; service; service = service->next)
        put_service(writer, service);
    ares_free_data(services);
    return status;
}

static int put_texts(struct writer *writer, struct bytes upstream) {
    struct ares_txt_ext *texts = NULL;
    int status = ares_parse_txt_reply_ext(upstream.data, (int)upstream.length, &texts);
    for (const struct ares_txt_ext *text = texts; text; text = text->next) {
        if (text->record_start || text == texts) begin_record(writer, DNS_TYPE_TXT);
        put_string(writer, text->txt, text->length);
        set_data_length(writer);
    }
    ares_free_data(texts);
    return status;
}

size_t dns_add_records(uint8_t *message, size_t length, size_t room, enum dns_type type,
                       struct bytes upstream) {
    struct writer writer = {.message = message, .length = length, .room = room};
    int status = type == DNS_TYPE_SRV ? put_services(&writer, upstream) : put_texts(&writer, upstream);
    if (status != ARES_SUCCESS && status != ARES_ENODATA) {
        message[DNS_FLAGS_AT + 1] |= DNS_SERVER_FAILURE;
        return length;
    }
    if (writer.overflowed) {
        message[DNS_FLAGS_AT] |= FLAG_TRUNCATED;
        return length;
    }
    store_number(message + ANSWER_COUNT_AT, writer.records);
    return writer.length;
}
