/* The connections that wait for the user's answer. */
#pragma once

#include "netns/proxy/relay/connection.h"

enum { MAX_QUESTIONS = 256, QUESTION_MILLISECONDS = 90000 };
#define TOO_MANY_QUESTIONS "too many connections wait for an answer"

/* Before confinement. Fewer can wait if descriptors are few. */
void questions_prepare(void);
/* False if no more can wait. */
MUST_USE bool questions_add(struct connection *connection);
/* Accepts one that does not wait. */
void questions_remove(struct connection *connection);
size_t questions_count(void);
/* NULL if it no longer waits. */
struct connection *questions_find(uint32_t id);
/* Passes each that is new to `send`, oldest first. False if that was, and the rest are then kept. */
bool questions_send(bool (*send)(uint32_t id, const struct endpoint *to));
