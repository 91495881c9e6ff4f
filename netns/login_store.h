/* The file that holds a login's tokens. Each run's proxy reads it, and only supervisors write it. `store` is
 * a descriptor of its directory. */
#pragma once

#include "policy/net/login_tokens.h"

#define LOGIN_STORE_FILE "tokens.json"
enum { MAX_LOGIN_STORE_BYTES = (TOKEN_KIND_COUNT + 1) * MAX_TOKEN_BYTES };

/* -1 on failure. */
int login_store_open(const char *path);
/* NULL on failure, with the cause in errno. */
const char *login_store_read(int store);
/* Atomically, and to the disk. */
MUST_USE bool login_store_write(int store, const struct login_tokens *tokens, struct error *err);

/* Whoever changes the tokens holds the lock from before reading them. Returns a descriptor for it, or -1. */
int login_store_open_lock(int store);
MUST_USE bool login_store_lock(int lock, int milliseconds);
void login_store_unlock(int lock);

/* For PROXY_MSG_LOGIN: stores the `length` bytes in the pipe, and says what they were. */
MUST_USE bool login_store_receive(const char *path, int pipe, size_t length, struct login_tokens *out,
                                  struct error *err);
