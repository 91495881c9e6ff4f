#include "netns/proxy/relay/questions.h"

#include <sys/resource.h>

/* Nearly all descriptors and buffers are kept for connections that are allowed. */
enum { SHARE_OF_DESCRIPTORS = 16, MAX_HELD_BYTES = MAX_BUFFERED_BYTES / 16 };

static struct {
    struct question {
        struct connection *connection;
        uint32_t id;
        bool is_sent;
    } items[MAX_QUESTIONS];
    size_t count, limit;
    uint32_t last_id;
} waiting;

void questions_prepare(void) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlim_t share = files.rlim_cur / SHARE_OF_DESCRIPTORS;
    waiting.limit = share < MAX_QUESTIONS ? share : MAX_QUESTIONS;
}

bool questions_add(struct connection *connection) {
    size_t held = connection->held.capacity;
    for (size_t i = 0; i < waiting.count; i++) held += waiting.items[i].connection->held.capacity;
    if (waiting.count == waiting.limit || held > MAX_HELD_BYTES) return false;
    waiting.items[waiting.count++] = (struct question){connection, ++waiting.last_id, false};
    connection->proxy->on_question();
    return true;
}

void questions_remove(struct connection *connection) {
    size_t kept = 0;
    for (size_t i = 0; i < waiting.count; i++)
        if (waiting.items[i].connection != connection) waiting.items[kept++] = waiting.items[i];
    waiting.count = kept;
}

size_t questions_count(void) { return waiting.count; }

struct connection *questions_find(uint32_t id) {
    for (size_t i = 0; i < waiting.count; i++)
        if (waiting.items[i].id == id) return waiting.items[i].connection;
    return NULL;
}

bool questions_send(bool (*send)(uint32_t id, const struct endpoint *to)) {
    for (struct question *question = waiting.items; question < waiting.items + waiting.count; question++) {
        if (!question->is_sent && !send(question->id, &question->connection->to)) return false;
        question->is_sent = true;
    }
    return true;
}
