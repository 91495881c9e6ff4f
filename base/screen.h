/* Text for a person: wrapped to the terminal, and in colour unless NO_COLOR is set. */
#pragma once

#include "base/text.h"

#include <unistd.h>

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_GREEN, STYLE_YELLOW, STYLE_CYAN };

struct screen {
    bool is_terminal, has_colour;
    size_t columns; /* 80 if it is no terminal */
    size_t room;    /* the rows between the command and the next prompt, on a terminal of at least 24 */
    size_t rows;    /* how many `text` takes */
    struct buffer text;
};

/* An empty screen for what will be written to `fd`. */
struct screen screen_for(int fd);
/* `text` is taken as it is, so it has to be printable already. */
const char *screen_styled(bool has_colour, enum style style, const char *text);

/* These three make their texts printable. Lines break only at spaces, so that a path can be copied. */
void screen_add(struct screen *screen, enum style style, const char *text);
/* The text starts at `column`, and below the label if that leaves no room. */
void screen_add_row(struct screen *screen, enum style label_style, const char *label, size_t column,
                    enum style style, const char *text);
/* On one line however long, for what the user will paste. */
void screen_add_unbroken(struct screen *screen, size_t column, enum style style, const char *text);

/* Lays out a --help. Each line of `help` is a paragraph; a heading, if it ends with a colon; or a row, if a
 * tab follows its label. The completions rely on a row starting with its label and at least two spaces. */
const char *screen_help(int fd, const char *help);
