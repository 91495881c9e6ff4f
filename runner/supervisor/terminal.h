/* Relays between the caller's terminal and the sandbox's own.
 *
 * The relay is "holding" while it has the caller's terminal in raw mode and passes on every key. A run whose
 * input is the terminal holds it from the start. In a pipeline or in the background others need the keyboard,
 * so the program starts as a background job of its own terminal, and the relay waits for it to stop for
 * input. */
#pragma once

#include "backends/backend.h"
#include "runner/supervisor/terminal_output.h"

enum { MAX_TYPED_BYTES = 4096 };

struct terminal_handlers {
    void *owner;
    /* A line was typed that no other process reads, so `wanted` has been set. A program that only polls never
     * stops to ask for it. */
    loop_handler *on_unclaimed_line;
    loop_handler *on_flushed;
};

typedef void key_handler(void *owner, const unsigned char *keys, size_t length);

struct terminal {
    int input, screen; /* the caller's terminal, or -1 */
    int master;        /* the sandbox's, or -1 */
    bool wanted;       /* the program should have the keyboard whenever we are in the foreground */
    bool starts_in_foreground, holding;
    bool shares_screen; /* another program in the pipeline prints to the same terminal */
    struct termios saved, raw;
    unsigned char keys[MAX_TYPED_BYTES];
    size_t key_count;
    int last_signal_key;   /* the signal that the latest keys would have raised outside, or 0 */
    key_handler *diverted; /* gets the keys in the program's place; or NULL */
    void *diverted_owner;
    bool is_narrowed;

    struct terminal_output output;
    struct terminal_handlers handlers;
    struct loop *loop;
    struct loop_source keyboard, room_for_keys, flushed;
};

/* Which of descriptors 0 to 2 are the caller's terminal, as bits. */
unsigned terminal_find(void);
/* Adds the kept descriptors that are the caller's terminal to `stdio->terminal_fds`. Fails for one that could
 * be written and cannot be relayed. */
MUST_USE bool terminal_find_kept(struct stdio *stdio, struct error *err);
/* Fills in how the sandbox's terminal starts out, from `stdio->terminal_fds`. */
void terminal_init(struct terminal *terminal, struct stdio *stdio, struct terminal_handlers handlers);
/* Once `master` is set, and before the program starts. */
MUST_USE bool terminal_attach(struct terminal *terminal, struct loop *loop, struct error *err);
/* False if the program has started in the foreground of its terminal, and we are no longer in ours. */
bool terminal_start(struct terminal *terminal);

/* Whether it is now holding, which needs the foreground. */
bool terminal_hold(struct terminal *terminal);
/* Restores the modes. */
void terminal_release(struct terminal *terminal);
void terminal_resize(const struct terminal *terminal);
bool terminal_in_foreground(const struct terminal *terminal);
/* Takes a column from the sandbox's terminal, or gives it back. A resize is the one request to repaint that
 * every full-screen program knows. */
void terminal_narrow(struct terminal *terminal, bool is_narrowed);
/* `handler` gets what is typed, whether or not the relay is holding. NULL ends that. */
void terminal_divert_keys(struct terminal *terminal, key_handler *handler, void *owner);
/* For that handler: passes keys on to the program. */
void terminal_send_keys(struct terminal *terminal, const struct buffer *keys);
/* Outside the loop: gives that handler what comes within `milliseconds`. False if nothing does. */
bool terminal_read_keys(struct terminal *terminal, int milliseconds);
/* If it returns true, `on_flushed` follows once what has been printed so far is shown, and the modes that it
 * set are undone. */
bool terminal_flush(struct terminal *terminal);
/* Sets those modes again, if we are in the foreground. */
void terminal_resume(const struct terminal *terminal);
/* Releases, and closes the master, which hangs up the sandbox's terminal. */
void terminal_hang_up(struct terminal *terminal);
/* Before the last terminal_hang_up. Whether the last output was shown within `seconds`. Not for a handler. */
bool terminal_drain(struct terminal *terminal, int seconds);
