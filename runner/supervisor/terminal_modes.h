/* The modes that a program's escape sequences have set in a terminal, and the sequences that undo and redo
 * them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KEYBOARD_STACK_DEPTH = 16, MAX_MODE_BYTES = 1024 };

/* Of kitty's keyboard protocol. `flags[0]` lies beneath all that was pushed. */
struct keyboard_stack {
    unsigned depth, flags[KEYBOARD_STACK_DEPTH + 1];
};

/* Zeroed is a terminal in which nothing was set. */
struct terminal_modes {
    uint64_t switched;   /* a bit for each mode that is not at its default */
    unsigned attributes; /* a bit for each kind of graphic rendition that is on */
    unsigned alternate;  /* the mode by which the alternate screen was entered, or 0 */
    unsigned modify_other_keys, cursor_style, top_margin, bottom_margin;
    bool application_keypad, line_drawing;
    struct keyboard_stack keyboards[2]; /* of the main and the alternate screen */
};

struct mode_text {
    char bytes[MAX_MODE_BYTES];
    size_t length;
};

/* `sequence` is what follows ESC, up to the final byte, as in "[?25l". */
void terminal_modes_note(struct terminal_modes *modes, const char *sequence);
/* These append to `out`, which has room for one of each. Colours and other renditions are not redone. */
void terminal_modes_undo(const struct terminal_modes *modes, struct mode_text *out);
void terminal_modes_redo(const struct terminal_modes *modes, struct mode_text *out);
/* The same, around text of ours on the alternate screen. In between, keys are plain and pastes are bracketed.
 * A program that was on that screen has to paint it again. */
void terminal_modes_cover(const struct terminal_modes *modes, struct mode_text *out);
void terminal_modes_uncover(const struct terminal_modes *modes, struct mode_text *out);
bool terminal_modes_bracket_pastes(const struct terminal_modes *modes);
