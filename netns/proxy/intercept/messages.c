#include "netns/proxy/intercept/messages.h"

#include "netns/proxy/intercept/inflate.h"

#include <endian.h>

enum { GRPC_HEADER_BYTES = 5, GRPC_COMPRESSED = 0x01 };
enum { WS_FIN = 0x80, WS_RESERVED = 0x70, WS_OPCODE = 0x0f, WS_CONTROL = 0x08, WS_MASKED = 0x80 };
enum { WS_LENGTH_16 = 126, WS_LENGTH_64 = 127 };

static size_t header_size(const struct message_masker *masker) {
    if (masker->framing == FRAMING_GRPC) return GRPC_HEADER_BYTES;
    unsigned length = masker->header_length < 2 ? 0 : masker->header[1] & (WS_MASKED - 1U);
    return length == WS_LENGTH_64 ? 10 : length == WS_LENGTH_16 ? 4 : 2;
}

static uint64_t payload_length(const struct message_masker *masker) {
    uint64_t length = masker->header_length == 2 ? masker->header[1] : 0;
    for (size_t i = masker->framing == FRAMING_GRPC ? 1 : 2; i < masker->header_length; i++)
        length = length << 8 | masker->header[i];
    return length;
}

static bool is_control(const struct message_masker *masker) {
    return masker->framing == FRAMING_WEBSOCKET && masker->header[0] & WS_CONTROL;
}

/* A secret can cross from one fragment into the next, so these are cut anew, where none does. */
static bool is_fragment(const struct message_masker *masker) {
    return masker->framing == FRAMING_WEBSOCKET && !is_control(masker) &&
           (!(masker->header[0] & WS_FIN) || !(masker->header[0] & WS_OPCODE));
}

static const char *end_header(struct message_masker *masker, struct buf *out) {
    const uint8_t *header = masker->header;
    if (masker->framing == FRAMING_WEBSOCKET && (header[0] & WS_RESERVED || header[1] & WS_MASKED))
        return "it sent a WebSocket frame in which a secret could not be masked";
    masker->in_payload = true;
    masker->left = payload_length(masker);
    if (masker->framing == FRAMING_GRPC && header[0] & GRPC_COMPRESSED)
        return (masker->inflater = inflater_create()) ? NULL : BUFFERS_FULL;
    if (!is_fragment(masker)) return buf_add(out, header, masker->header_length) ? NULL : BUFFERS_FULL;
    if (header[0] & WS_OPCODE) masker->opcode = header[0] & WS_OPCODE;
    return NULL;
}

static bool send_fragment(struct message_masker *masker, struct buf *payload, bool last, struct buf *out) {
    size_t length = payload->length, digits = length < WS_LENGTH_16 ? 0 : length <= UINT16_MAX ? 2 : 8;
    uint8_t header[10] = {masker->opcode | (last ? WS_FIN : 0), !digits       ? (uint8_t)length
                                                                : digits == 2 ? WS_LENGTH_16
                                                                              : WS_LENGTH_64};
    if (!length && !last) return true;
    for (size_t i = 0; i < digits; i++) header[2 + i] = (uint8_t)(length >> 8 * (digits - 1 - i));
    masker->opcode = 0;
    return buf_add(out, header, 2 + digits) && buf_move(out, payload);
}

static bool add_payload(struct message_masker *masker, struct bytes piece, struct buf *out) {
    struct masker *own = is_control(masker) ? &masker->control : &masker->data;
    struct buf fragment = {0}, *into = is_fragment(masker) ? &fragment : out;
    masker->left -= piece.length;
    bool last = !masker->left && (!is_fragment(masker) || masker->header[0] & WS_FIN),
         added = masker_add(own, piece, into) && (!last || masker_flush(own, into)) &&
                 (into == out || send_fragment(masker, &fragment, last, out));
    buf_clear(&fragment);
    if (!masker->left) masker->header_length = masker->in_payload = false;
    return added;
}

static const char undecodable[] = "its reply has a message that is compressed, but not as gzip or deflate";

static const char *send_decoded(struct message_masker *masker, struct buf *out) {
    const uint8_t flags = masker->header[0] ^ GRPC_COMPRESSED;
    const uint32_t length = htobe32((uint32_t)masker->decoded.length);
    if (!inflater_is_whole(masker->inflater)) return undecodable;
    inflater_free(masker->inflater);
    masker->inflater = NULL;
    masker->header_length = masker->in_payload = false;
    mask_in_place(masker->decoded.data, masker->decoded.length);
    return buf_add(out, &flags, 1) && buf_add(out, &length, sizeof length) && buf_move(out, &masker->decoded)
               ? NULL
               : BUFFERS_FULL;
}

/* Some servers compress although the client has offered only identity. */
static const char *add_compressed(struct message_masker *masker, struct bytes piece, struct buf *out) {
    static char step[16 << 10];
    masker->left -= piece.length;
    for (size_t length = sizeof step; piece.length || length == sizeof step;) {
        length = sizeof step;
        if (!inflater_step(masker->inflater, &piece, step, &length)) return undecodable;
        if (masker->decoded.length + length > MAX_DECODED_MESSAGE_BYTES)
            return "its reply has a compressed message of more than 8 MiB";
        if (!buf_add(&masker->decoded, step, length)) return BUFFERS_FULL;
    }
    return masker->left ? NULL : send_decoded(masker, out);
}

const char *message_masker_add(struct message_masker *masker, struct bytes more, struct buf *out) {
    const uint8_t *at = more.data, *end = at + more.length;
    if (masker->framing == FRAMING_NONE) return masker_add(&masker->data, more, out) ? NULL : BUFFERS_FULL;
    while (at < end) {
        if (!masker->in_payload) {
            masker->header[masker->header_length++] = *at++;
            if (masker->header_length < header_size(masker)) continue;
            const char *problem = end_header(masker, out);
            if (problem) return problem;
        }
        size_t length = masker->left < (uint64_t)(end - at) ? (size_t)masker->left : (size_t)(end - at);
        const struct bytes piece = {at, length};
        const char *problem = masker->inflater                  ? add_compressed(masker, piece, out)
                              : add_payload(masker, piece, out) ? NULL
                                                                : BUFFERS_FULL;
        if (problem) return problem;
        at += length;
    }
    return NULL;
}

void message_masker_release(struct message_masker *masker) {
    buf_clear(&masker->data.held);
    buf_clear(&masker->control.held);
    buf_clear(&masker->decoded);
    inflater_free(masker->inflater);
}
