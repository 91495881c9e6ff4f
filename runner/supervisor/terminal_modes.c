#include "runner/supervisor/terminal_modes.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_PARAMETERS = 32, MAX_VALUE = 65535 };

/* Modes whose default depends on the terminal or on its user, such as a blinking cursor, are left out. */
static const struct mode {
    unsigned number;
    bool is_ansi, on_by_default;
} switches[] = {
    {.number = 2026},            /* synchronised output, which would hold back the rest */
    {4, .is_ansi = true},        /* insert */
    {20, .is_ansi = true},       /* new line */
    {7, .on_by_default = true},  /* wrapping */
    {25, .on_by_default = true}, /* the cursor is shown */
    {.number = 1},               /* application cursor keys */
    {.number = 5},               /* reverse video */
    {.number = 66},              /* application keypad */
    {.number = 69},              /* left and right margins */
    {.number = 9},               /* which mouse events are reported */
    {.number = 1000},
    {.number = 1001},
    {.number = 1002},
    {.number = 1003},
    {.number = 1005}, /* how they are encoded */
    {.number = 1006},
    {.number = 1015},
    {.number = 1016},
    {.number = 1004}, /* focus reports */
    {.number = 2004}, /* bracketed paste */
    {.number = 2031}, /* colour scheme reports */
    {.number = 2048}, /* size reports */
    {.number = 5522}, /* kitty's paste events */
    {.number = 7727}, /* mintty's application escape key */
    {.number = 9001}, /* win32 input */
};

static const struct rendition {
    unsigned first, last, off;
} renditions[] = {{1, 2, 22},   {3, 3, 23},   {4, 4, 24},    {21, 21, 24}, {5, 6, 25},
                  {7, 7, 27},   {8, 8, 28},   {9, 9, 29},    {30, 38, 39}, {90, 97, 39},
                  {40, 48, 49}, {53, 53, 55}, {100, 107, 49}};

struct control {
    char marker, intermediate, final;
    size_t count;
    unsigned values[MAX_PARAMETERS];
    bool has_parts[MAX_PARAMETERS]; /* after a colon, as in 38:5:1 */
};

static struct control parse_control(const char *at) {
    struct control control = {.count = 1};
    if (*at >= '<' && *at <= '?') control.marker = *at++;
    for (; *at >= '0' && *at <= ';'; at++) {
        unsigned *value = &control.values[control.count - 1];
        bool *has_parts = &control.has_parts[control.count - 1];
        if (*at == ';' && control.count < MAX_PARAMETERS)
            control.count++;
        else if (!isdigit((unsigned char)*at))
            *has_parts = true;
        else if (!*has_parts)
            *value = *value > MAX_VALUE / 10 ? MAX_VALUE : *value * 10 + (unsigned)(*at - '0');
    }
    if (*at >= ' ' && *at <= '/') control.intermediate = *at++;
    control.final = *at;
    return control;
}

static void note_switch(struct terminal_modes *modes, bool is_ansi, unsigned number, bool on) {
    if (!is_ansi && (number == 47 || number == 1047 || number == 1049)) modes->alternate = on ? number : 0;
    for (size_t i = 0; i < COUNT(switches); i++) {
        if (switches[i].number != number || switches[i].is_ansi != is_ansi) continue;
        modes->switched &= ~(UINT64_C(1) << i);
        modes->switched |= (uint64_t)(on != switches[i].on_by_default) << i;
    }
}

static void note_renditions(struct terminal_modes *modes, const struct control *control) {
    for (size_t at = 0; at < control->count; at++) {
        unsigned value = control->values[at];
        if (!value) modes->attributes = 0;
        for (size_t i = 0; i < COUNT(renditions); i++) {
            if (value == renditions[i].off) modes->attributes &= ~(1U << i);
            if (value >= renditions[i].first && value <= renditions[i].last) modes->attributes |= 1U << i;
        }
        bool takes_colour = (value == 38 || value == 48 || value == 58) && !control->has_parts[at];
        if (takes_colour && at + 1 < control->count) at += control->values[at + 1] == 2 ? 4 : 2;
    }
}

static void note_keyboard(struct keyboard_stack *stack, const struct control *control) {
    enum { SET_BITS = 2, CLEAR_BITS = 3 };
    unsigned value = control->values[0], how = control->values[1], *top = &stack->flags[stack->depth];
    if (control->marker == '>') {
        stack->depth += stack->depth < KEYBOARD_STACK_DEPTH;
        stack->flags[stack->depth] = value;
    } else if (control->marker == '=') {
        *top = how == SET_BITS ? *top | value : how == CLEAR_BITS ? *top & ~value : value;
    } else if (control->marker == '<') {
        unsigned popped = value ? value : 1;
        if (popped > stack->depth) *stack = (struct keyboard_stack){0};
        if (stack->depth) stack->depth -= popped;
    }
}

static void note_control(struct terminal_modes *modes, const struct control *control) {
    char marker = control->marker, final = control->final;
    const unsigned *values = control->values;
    if (control->intermediate) {
        if (control->intermediate == ' ' && final == 'q') modes->cursor_style = values[0];
    } else if ((final == 'h' || final == 'l') && (!marker || marker == '?')) {
        for (size_t i = 0; i < control->count; i++) note_switch(modes, !marker, values[i], final == 'h');
    } else if (final == 'u') {
        note_keyboard(&modes->keyboards[modes->alternate != 0], control);
    } else if (final == 'm' && !marker) {
        note_renditions(modes, control);
    } else if ((final == 'm' || final == 'n') && marker == '>' && (values[0] == 4 || control->count == 1)) {
        if (values[0] == 4 || !values[0]) modes->modify_other_keys = final == 'm' ? values[1] : 0;
    } else if (final == 'r' && !marker) {
        modes->top_margin = values[0];
        modes->bottom_margin = values[1];
    }
}

void terminal_modes_note(struct terminal_modes *modes, const char *sequence) {
    if (*sequence == '[') {
        const struct control control = parse_control(sequence + 1);
        note_control(modes, &control);
    }
    if (*sequence == '=' || *sequence == '>') modes->application_keypad = *sequence == '=';
    if (*sequence == '(') modes->line_drawing = sequence[1] == '0';
    if (*sequence == 'c') *modes = (struct terminal_modes){0};
}

PRINTF(2) static void add(struct mode_text *out, const char *format, ...) {
    size_t room = sizeof out->bytes - out->length;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out->bytes + out->length, room, format, args);
    va_end(args);
    if (length > 0 && (size_t)length < room) out->length += (size_t)length;
}

static void add_switches(const struct terminal_modes *modes, bool to_default, struct mode_text *out) {
    for (size_t i = 0; i < COUNT(switches); i++)
        if (modes->switched >> i & 1)
            add(out, "\033[%s%u%c", switches[i].is_ansi ? "" : "?", switches[i].number,
                switches[i].on_by_default == to_default ? 'h' : 'l');
}

static void undo_keyboard(const struct keyboard_stack *stack, struct mode_text *out) {
    if (stack->depth) add(out, "\033[<%uu", stack->depth);
    if (stack->flags[0]) add(out, "\033[=0u");
}

static void redo_keyboard(const struct keyboard_stack *stack, struct mode_text *out) {
    if (stack->flags[0]) add(out, "\033[=%uu", stack->flags[0]);
    for (unsigned i = 1; i <= stack->depth; i++) add(out, "\033[>%uu", stack->flags[i]);
}

/* Setting the margins moves the cursor, so it is saved and restored around that. */
void terminal_modes_undo(const struct terminal_modes *modes, struct mode_text *out) {
    add_switches(modes, true, out);
    if (modes->top_margin > 1 || modes->bottom_margin) add(out, "\0337\033[r\0338");
    if (modes->alternate) {
        undo_keyboard(&modes->keyboards[1], out);
        add(out, "\033[?%ul", modes->alternate);
    }
    undo_keyboard(&modes->keyboards[0], out);
    if (modes->modify_other_keys) add(out, "\033[>4m");
    if (modes->cursor_style) add(out, "\033[0 q");
    if (modes->application_keypad) add(out, "\033>");
    if (modes->line_drawing) add(out, "\033(B");
    if (modes->attributes) add(out, "\033[m");
}

void terminal_modes_redo(const struct terminal_modes *modes, struct mode_text *out) {
    redo_keyboard(&modes->keyboards[0], out);
    if (modes->alternate) {
        add(out, "\033[?%uh", modes->alternate);
        redo_keyboard(&modes->keyboards[1], out);
    }
    if (modes->top_margin > 1 || modes->bottom_margin)
        add(out, "\0337\033[%u;%ur\0338", modes->top_margin, modes->bottom_margin);
    if (modes->modify_other_keys) add(out, "\033[>4;%um", modes->modify_other_keys);
    if (modes->cursor_style) add(out, "\033[%u q", modes->cursor_style);
    if (modes->application_keypad) add(out, "\033=");
    if (modes->line_drawing) add(out, "\033(0");
    add_switches(modes, false, out);
}

/* A terminal that does not know kitty's protocol may take its sequences for others. */
static bool uses_keyboard_protocol(const struct terminal_modes *modes) {
    const struct keyboard_stack *main = &modes->keyboards[0], *alternate = &modes->keyboards[1];
    return main->flags[main->depth] || alternate->flags[alternate->depth];
}

/* Saving the cursor also saves the renditions and the character sets. ESC < ends the VT52 mode. */
void terminal_modes_cover(const struct terminal_modes *modes, struct mode_text *out) {
    add(out, "\033<%s", modes->alternate ? "\0337" : "\033[?1049h");
    add_switches(modes, true, out);
    if (uses_keyboard_protocol(modes)) add(out, "\033[>0u");
    if (modes->modify_other_keys) add(out, "\033[>4m");
    add(out, "\033[r\017\033(B\033[m\033[?2004h");
}

void terminal_modes_uncover(const struct terminal_modes *modes, struct mode_text *out) {
    add(out, "\033[?2004l\033[m\033[2J");
    if (uses_keyboard_protocol(modes)) add(out, "\033[<u");
    if (modes->modify_other_keys) add(out, "\033[>4;%um", modes->modify_other_keys);
    if (modes->top_margin > 1 || modes->bottom_margin)
        add(out, "\033[%u;%ur", modes->top_margin, modes->bottom_margin);
    add(out, "%s", modes->alternate ? "\0338" : "\033[?1049l");
    if (modes->line_drawing) add(out, "\033(0");
    add_switches(modes, false, out);
}

bool terminal_modes_bracket_pastes(const struct terminal_modes *modes) {
    for (size_t i = 0; i < COUNT(switches); i++)
        if (switches[i].number == 2004) return modes->switched >> i & 1;
    return false;
}
