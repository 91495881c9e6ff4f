#include "runner/supervisor/terminal_filter.h"

#include "base/text.h"

#include <ctype.h>

enum { ENQ = 0x05, BEL = 0x07, CAN = 0x18, SUB = 0x1a, ESC = 0x1b, DEL = 0x7f, C1_LEAD = 0xc2 };
enum { C1_DCS = 0x90, C1_CSI = 0x9b, C1_ST = 0x9c, C1_OSC = 0x9d, C1_APC = 0x9f, C1_OFFSET = 0x40 };
/* A larger number could wrap around to a refused one. */
enum { MAX_OSC_NUMBER = 65535 };

/* How their names start. "]" is OSC, "P" is DCS and "_" is APC. */
static const char *const refused[] = {
    "]52;",       /* the clipboard */
    "]5522;",     /* kitty's clipboard */
    "]5113;",     /* kitty's file transfer */
    "]72;",       /* kitty's drag and drop */
    "P@kitty-",   /* its remote control, and its kittens that copy and edit files */
    "]1337;Copy", /* iTerm2, whose number was once 50 */
    "]1337;EndCopy",
    "]1337;RequestUpload",
    "]50;Copy",
    "]50;EndCopy",
    "]50;RequestUpload",
    "]50;File=",
    "P1000p", /* iTerm2 would take the program for tmux, or for its own ssh helper */
    "P2000p",
    "]7721;", /* mintty copies the title */
    "_far2l", /* its clipboard */
    "]51;",   /* Emacs runs a command */
    "]83;",   /* screen does */
};
/* iTerm2 saves these as downloads, unless they are images to show. */
static const char *const files[] = {"]1337;File=", "]1337;MultipartFile="};

enum ruling { UNDECIDED, HARMLESS, REFUSED };

static bool is_control(unsigned char byte) { return byte < ' ' || byte == DEL; }

static void put(struct terminal_filter *filter, unsigned char byte) { *filter->out++ = byte; }

static void drop(struct terminal_filter *filter, enum filter_state next) {
    filter->held_count = filter->name_length = 0;
    filter->name[0] = '\0';
    filter->shown = false;
    filter->state = next;
}

static void release(struct terminal_filter *filter) {
    if (!filter->shown) filter->out = mempcpy(filter->out, filter->held, filter->held_count);
    drop(filter, FILTER_TEXT);
}

static void hold(struct terminal_filter *filter, unsigned char byte) {
    if (filter->shown)
        put(filter, byte);
    else
        filter->held[filter->held_count++] = byte;
}

static void add_to_name(struct terminal_filter *filter, unsigned char byte) {
    filter->name[filter->name_length++] = (char)byte;
    filter->name[filter->name_length] = '\0';
}

static void release_sequence(struct terminal_filter *filter) {
    terminal_modes_note(&filter->wanted, filter->name);
    terminal_modes_note(&filter->actual, filter->name);
    release(filter);
}

static void release_string_start(struct terminal_filter *filter) {
    filter->in_string |= !filter->shown;
    filter->in_dcs |= *filter->name == 'P';
    release(filter);
}

static void refuse_string(struct terminal_filter *filter) {
    bool shown = filter->shown;
    if (shown) filter->out = mempcpy(filter->out, "\033\\", 2);
    drop(filter, shown ? FILTER_TEXT : FILTER_DISCARD);
}

static bool in_osc_number(const char *name) {
    return *name == ']' && !name[1 + strspn(name + 1, "0123456789")];
}

static enum ruling rule_on_file(const char *arguments, bool is_whole) {
    if (!is_whole && !strchr(arguments, ':')) return UNDECIDED;
    const char *key = strstr(arguments, "inline");
    bool is_image = key && (key == arguments || key[-1] == ';') && text_after(key, "inline=1") &&
                    strchr(";:", key[strlen("inline=1")]) && !strstr(key + 1, "inline");
    return is_image ? HARMLESS : REFUSED;
}

static enum ruling rule_on(const char *name, size_t length, bool is_whole) {
    enum ruling ruling = HARMLESS;
    if (*name == ']' && !in_osc_number(name) && strtoul(name + 1, NULL, 10) > MAX_OSC_NUMBER) return REFUSED;
    for (size_t i = 0; i < COUNT(refused); i++) {
        if (text_after(name, refused[i])) return REFUSED;
        if (strncmp(refused[i], name, length) == 0) ruling = UNDECIDED;
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        if (text_after(name, files[i])) return rule_on_file(name + strlen(files[i]), is_whole);
        if (strncmp(files[i], name, length) == 0) ruling = UNDECIDED;
    }
    return ruling;
}

/* Terminals skip controls, and some read the number with atoi. */
static bool is_skipped(const struct terminal_filter *filter, unsigned char byte) {
    return is_control(byte) || (text_equal(filter->name, "]") && strchr("0+- ", byte));
}

static void in_string_start(struct terminal_filter *filter, unsigned char byte) {
    bool ends = byte == BEL, had_number = in_osc_number(filter->name);
    if (filter->shown && had_number && !isdigit(byte) && byte != ';' && !is_control(byte)) {
        put(filter, byte);
        release(filter);
        return;
    }
    if (!ends && is_skipped(filter, byte)) {
        hold(filter, byte);
        return;
    }
    if (had_number && !isdigit(byte))
        add_to_name(filter, ';');
    else if (!ends)
        add_to_name(filter, byte);
    enum ruling ruling = rule_on(filter->name, filter->name_length, ends);
    if (ruling == REFUSED) {
        bool shown = filter->shown;
        refuse_string(filter);
        if (shown) put(filter, byte);
        if (ends) filter->state = FILTER_TEXT;
        return;
    }
    hold(filter, byte);
    if (!ends && (ruling == UNDECIDED || in_osc_number(filter->name))) return;
    release_string_start(filter);
    filter->in_string &= !ends;
}

/* Before an introducer, a terminator or a cancellation. */
static void interrupt(struct terminal_filter *filter) {
    filter->ends_discard = filter->state == FILTER_DISCARD;
    /* screen's passthrough starts with no name, and "OSC 104 ST" is whole with only a number. */
    bool is_whole =
        filter->state == FILTER_STRING_START &&
        (text_equal(filter->name, "P") ? !filter->in_dcs
                                       : in_osc_number(filter->name) && !filter->in_dcs &&
                                             rule_on(filter->name, filter->name_length, false) == HARMLESS);
    filter->ends_discard |= filter->state == FILTER_STRING_START && !is_whole && !filter->shown;
    if (is_whole)
        release_string_start(filter);
    else
        drop(filter, FILTER_TEXT);
}

/* `kind` is what follows ESC in the 7-bit form. */
static void begin(struct terminal_filter *filter, unsigned char kind) {
    bool discards = filter->discards_next_dcs && kind == 'P';
    filter->discards_next_dcs = false;
    add_to_name(filter, kind);
    filter->state = kind == '[' ? FILTER_CONTROL : FILTER_STRING_START;
    if (!discards) return;
    release_string_start(filter);
    filter->state = FILTER_DISCARD;
}

/* Passthrough that ended with an ESC of its own would let the text after it start any sequence. Only tmux's
 * doubled ESC is known not to. */
static void end_string(struct terminal_filter *filter) {
    bool is_doubled = filter->held_count == 2 && !filter->under_screen;
    bool is_unwanted = filter->ends_discard && (is_doubled || !filter->in_string);
    filter->discards_next_dcs = filter->ends_discard && filter->in_dcs && !is_doubled;
    filter->held_count = is_doubled ? 2 : 1;
    hold(filter, '\\');
    if (!is_doubled) filter->in_string = filter->in_dcs = false;
    if (is_unwanted)
        drop(filter, FILTER_TEXT);
    else
        release(filter);
}

static void in_escape(struct terminal_filter *filter, unsigned char byte) {
    bool is_first = !filter->name_length;
    if (is_control(byte) || byte > DEL) {
        drop(filter, FILTER_TEXT);
        put(filter, byte);
    } else if (is_first && byte == '\\') {
        end_string(filter);
    } else if (is_first && strchr("[]P_", byte)) {
        hold(filter, byte);
        begin(filter, byte);
    } else {
        hold(filter, byte);
        add_to_name(filter, byte);
        filter->in_string |= is_first && strchr("X^", byte);
        if (byte > '/') release_sequence(filter);
    }
}

static void in_control(struct terminal_filter *filter, unsigned char byte) {
    /* A terminal acts on a control at once, and goes on with the sequence. */
    if (is_control(byte)) {
        put(filter, byte);
    } else if (byte > DEL || byte == 'i') {
        /* Media copy goes to a printer, for which some terminals use the clipboard or a command. */
        drop(filter, FILTER_TEXT);
        if (byte > DEL) put(filter, byte);
    } else {
        hold(filter, byte);
        add_to_name(filter, byte);
        if (byte >= '@') release_sequence(filter);
    }
}

static void on_byte(struct terminal_filter *filter, unsigned char byte) {
    if (byte == CAN || byte == SUB) drop(filter, FILTER_TEXT);
    switch (filter->state) {
    case FILTER_ESCAPE: in_escape(filter, byte); break;
    case FILTER_CONTROL: in_control(filter, byte); break;
    case FILTER_STRING_START: in_string_start(filter, byte); break;
    case FILTER_DISCARD: filter->state = byte == BEL ? FILTER_TEXT : FILTER_DISCARD; break;
    case FILTER_TEXT:
        filter->in_string &= byte != BEL || filter->in_dcs;
        filter->discards_next_dcs = false;
        put(filter, byte);
        break;
    }
}

static void on_escape(struct terminal_filter *filter) {
    if (filter->state != FILTER_ESCAPE || filter->name_length) interrupt(filter);
    filter->state = FILTER_ESCAPE;
    hold(filter, ESC);
}

static void on_c1(struct terminal_filter *filter, unsigned char byte, bool in_utf8) {
    interrupt(filter);
    if (in_utf8) hold(filter, C1_LEAD);
    hold(filter, byte);
    if (byte != C1_ST) {
        begin(filter, byte - C1_OFFSET);
    } else if (filter->ends_discard) {
        drop(filter, FILTER_TEXT);
    } else {
        filter->in_string = filter->in_dcs;
        release(filter);
    }
}

static bool is_c1_of_interest(unsigned char byte) {
    return byte == C1_DCS || byte == C1_CSI || byte == C1_ST || byte == C1_OSC || byte == C1_APC;
}

static unsigned continuations_after(unsigned char lead) {
    return lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
}

static void feed(struct terminal_filter *filter, unsigned char byte) {
    bool after_c2 = filter->holds_c2, continues = filter->continuations && (byte & 0xc0) == 0x80;
    filter->continuations = continues ? filter->continuations - 1 : continuations_after(byte);
    filter->holds_c2 = byte == C1_LEAD;
    filter->saw_enquiry |= byte == ENQ;
    if (filter->held_count + 2 >= MAX_HELD_BYTES || filter->name_length + 2 >= MAX_HELD_BYTES) {
        if (filter->state == FILTER_STRING_START)
            refuse_string(filter);
        else
            drop(filter, FILTER_TEXT);
    }
    if (is_c1_of_interest(byte) && (after_c2 || !continues)) {
        on_c1(filter, byte, after_c2);
        return;
    }
    if (after_c2) on_byte(filter, C1_LEAD);
    if (byte == ESC)
        on_escape(filter);
    else if (byte != C1_LEAD)
        on_byte(filter, byte);
    if (byte != C1_OSC || !filter->maybe_8_bit || filter->state != FILTER_TEXT) return;
    filter->shown = true;
    begin(filter, ']');
}

size_t terminal_filter_run(struct terminal_filter *filter, const char *text, size_t length, char *out) {
    filter->out = (unsigned char *)out;
    for (size_t i = 0; i < length; i++) feed(filter, (unsigned char)text[i]);
    return (size_t)((char *)filter->out - out);
}

struct mode_text terminal_filter_suspend(struct terminal_filter *filter) {
    struct mode_text text = {0};
    /* A string that was left open would swallow the shell's prompt. */
    if (filter->in_string) text = (struct mode_text){"\033\\", 2};
    terminal_modes_undo(&filter->actual, &text);
    filter->actual = (struct terminal_modes){0};
    filter->in_string = false;
    filter->suspended = true;
    return text;
}

/* Twice, since in tmux's passthrough an ESC of the program's would take the first for data. */
struct mode_text terminal_filter_cover(struct terminal_filter *filter) {
    struct mode_text text = {"\030\033\\\033\\", 5};
    terminal_modes_cover(&filter->actual, &text);
    filter->in_string = filter->in_dcs = false;
    return text;
}

struct mode_text terminal_filter_resume(struct terminal_filter *filter) {
    struct mode_text text = {0};
    if (!filter->suspended) return text;
    terminal_modes_undo(&filter->actual, &text);
    terminal_modes_redo(&filter->wanted, &text);
    filter->actual = filter->wanted;
    filter->suspended = false;
    return text;
}
