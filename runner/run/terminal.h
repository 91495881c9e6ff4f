/* Relays between the caller's terminal and the tree's own.
 *
 * The relay is "holding" while it has the caller's terminal in raw mode and passes on every key. A run whose
 * input is the terminal holds it from the start. In a pipeline or in the background others need the keyboard,
 * so the program starts as a background job of its own terminal, and the relay waits for it to stop for
 * input. */
#pragma once

#include "backends/backend.h"

enum { TERMINAL_SOURCES = 2, TERMINAL_BUFFER = 4096 };

struct terminal {
    int input, output; /* the caller's terminal, or -1 */
    int master;        /* the tree's, or -1 */
    bool wanted;       /* the program should have the keyboard whenever we are in the foreground */
    bool holding;
    bool shares_screen; /* another program in the pipeline prints to the same terminal */
    struct termios saved, raw;
    unsigned char keys[TERMINAL_BUFFER];
    size_t key_count;
    int last_signal_key; /* the signal that the latest keys would have raised outside, or 0 */
};

/* Which of descriptors 0 to 2 are one and the same terminal, as bits. */
unsigned terminal_find(void);
void terminal_open(struct terminal *terminal, unsigned fds, struct console *console);
void terminal_close(struct terminal *terminal);

/* Whether it is now holding, which needs the foreground. */
bool terminal_hold(struct terminal *terminal);
/* Shows what is pending, and restores the modes. */
void terminal_release(struct terminal *terminal);
void terminal_resize(const struct terminal *terminal);

void terminal_sources(const struct terminal *terminal, struct pollfd sources[TERMINAL_SOURCES]);
/* Whether a line was typed that nobody else reads. A program that only polls never stops to ask for it. */
bool terminal_has_unclaimed_line(const struct terminal *terminal,
                                 const struct pollfd sources[TERMINAL_SOURCES]);
void terminal_relay(struct terminal *terminal, const struct pollfd sources[TERMINAL_SOURCES]);
