#include "base/screen.h"

#include <sys/ioctl.h>
#include <sys/param.h>

enum { DEFAULT_COLUMNS = 80, MIN_COLUMNS = 20, MAX_COLUMNS = 120, GAP = 2, MIN_ROWS = 24, PROMPT_ROWS = 2 };

struct screen screen_for(int fd) {
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");
    struct winsize size = {0};
    struct screen screen = {.is_terminal = ioctl(fd, TIOCGWINSZ, &size) == 0};
    screen.has_colour =
        screen.is_terminal && !(no_colour && *no_colour) && !(term && text_equal(term, "dumb"));
    screen.columns = size.ws_col < MIN_COLUMNS ? DEFAULT_COLUMNS : MIN(size.ws_col, MAX_COLUMNS);
    screen.room = MAX((size_t)size.ws_row, MIN_ROWS) - PROMPT_ROWS;
    return screen;
}

const char *screen_styled(bool has_colour, enum style style, const char *text) {
    static const int codes[] = {[STYLE_BOLD] = 1,   [STYLE_DIM] = 2,     [STYLE_RED] = 31,
                                [STYLE_GREEN] = 32, [STYLE_YELLOW] = 33, [STYLE_CYAN] = 36};
    return has_colour && style && *text ? text_format("\033[%dm%s\033[m", codes[style], text) : text;
}

/* Widths are in bytes, of which a character has at least as many as it takes columns. */
static void end_line(struct screen *screen, size_t used, size_t column, enum style style, const char *text) {
    size_t width = *text ? column + strlen(text) : used;
    buffer_printf(&screen->text, "%*s%s\n", *text ? (int)(column - used) : 0, "",
                  screen_styled(screen->has_colour, style, text));
    screen->rows += width ? (width - 1) / screen->columns + 1 : 1;
}

static size_t first_line_length(const char *text, size_t room) {
    if (strnlen(text, room + 1) <= room) return strlen(text);
    const char *space = memrchr(text + 1, ' ', room);
    return (size_t)((space ? space : strchrnul(text + 1, ' ')) - text);
}

void screen_add_row(struct screen *screen, enum style label_style, const char *label, size_t column,
                    enum style style, const char *text) {
    label = text_printable(label);
    text = text_printable(text);
    column = MIN(column, screen->columns / 2);
    size_t used = strlen(label);
    buffer_printf(&screen->text, "%s", screen_styled(screen->has_colour, label_style, label));
    if (used && *text && used + GAP > column) {
        end_line(screen, used, 0, style, "");
        used = 0;
    }
    do {
        size_t length = first_line_length(text, screen->columns - column);
        end_line(screen, used, column, style, text_slice(text, length));
        text += length + (text[length] == ' ');
        used = 0;
    } while (*text);
}

void screen_add(struct screen *screen, enum style style, const char *text) {
    screen_add_row(screen, STYLE_PLAIN, "", 0, style, text);
}

void screen_add_unbroken(struct screen *screen, size_t column, enum style style, const char *text) {
    end_line(screen, 0, column, style, text_printable(text));
}

/* Past the widest label that leaves most of the line to the text. */
static size_t help_column(const char *help, size_t columns) {
    const strings lines = text_split(help, '\n');
    size_t column = 0;
    EACH (line, &lines) {
        size_t label = strcspn(*line, "\t");
        if ((*line)[label] && label + GAP > column && label + GAP <= columns * 2 / 5) column = label + GAP;
    }
    return column ? column : columns / 4;
}

const char *screen_help(int fd, const char *help) {
    struct screen screen = screen_for(fd);
    size_t column = help_column(help, screen.columns);
    while (*help) {
        const char *line = text_slice(help, strcspn(help, "\n")), *tab = strchr(line, '\t');
        size_t indent = strspn(line, " ");
        if (tab)
            screen_add_row(&screen, STYLE_CYAN, text_slice(line, (size_t)(tab - line)), column, STYLE_PLAIN,
                           tab + 1);
        else if (indent)
            screen_add_row(&screen, STYLE_PLAIN, "", indent, STYLE_CYAN, line + indent);
        else
            screen_add(&screen, text_ends_with(line, ":") ? STYLE_BOLD : STYLE_PLAIN, line);
        help += strlen(line) + (help[strlen(line)] == '\n');
    }
    return buffer_text(&screen.text);
}
