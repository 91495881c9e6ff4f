#include "runner/supervisor/terminal_answer.h"

#include <ctype.h>
#include <fnmatch.h>

enum { ESC = 0x1b, DEL = 0x7f };

static void add_text(struct buffer *out, const char *text) { buffer_add(out, text, strlen(text)); }

/* What looked like the start of an answer was the start of something else. */
static void note_typing(struct answer_reader *reader, struct buffer *out) {
    add_text(out, reader->typed);
    *reader->typed = '\0';
    reader->is_armed = false;
}

static void clear_sequence(struct answer_reader *reader) {
    reader->sequence[reader->sequence_length = 0] = '\0';
    reader->state = INPUT_KEYS;
}

static void pass_sequence(struct answer_reader *reader, struct buffer *out) {
    if (reader->sequence_length) note_typing(reader, out);
    buffer_add(out, reader->sequence, reader->sequence_length);
    clear_sequence(reader);
}

static bool has_every_reply(const struct answer_reader *reader) {
    for (size_t i = 0; i < reader->report_count; i++)
        if (strtoul(strchr(reader->reports[i], ';') + 1, NULL, 10) != reader->columns[i]) return false;
    return reader->report_count == CHECK_COUNT;
}

/* One that later ones push out was a reply to the program. */
static void add_report(struct answer_reader *reader, struct buffer *out) {
    if (reader->report_count == CHECK_COUNT) {
        add_text(out, reader->reports[0]);
        memmove(reader->reports[0], reader->reports[1], --reader->report_count * sizeof reader->reports[0]);
    }
    memcpy(reader->reports[reader->report_count++], reader->sequence, sizeof reader->sequence);
    reader->is_checked = has_every_reply(reader);
    if (reader->is_checked) reader->report_count = 0;
}

static bool sequence_is(const struct answer_reader *reader, const char *pattern) {
    return fnmatch(pattern, reader->sequence, FNM_EXTMATCH) == 0;
}

/* An arrow key is taken for an attempt to choose. It must not move in a dialogue of the program's, unseen. */
static void end_sequence(struct answer_reader *reader, struct buffer *out) {
    bool is_paste_mark = sequence_is(reader, "\033\\[20[01]~");
    if (is_paste_mark) reader->in_paste = sequence_is(reader, "*0~");
    if (is_paste_mark && !reader->keeps_paste_marks)
        note_typing(reader, out);
    else if (!reader->is_checked && sequence_is(reader, "\033\\[+([0-9]);+([0-9])R"))
        add_report(reader, out);
    else if (!reader->is_armed || !sequence_is(reader, "\033\\[[A-D]"))
        pass_sequence(reader, out);
    clear_sequence(reader);
}

static void in_sequence(struct answer_reader *reader, unsigned char byte, struct buffer *out) {
    bool is_first = reader->state == INPUT_ESCAPE;
    reader->sequence[reader->sequence_length++] = (char)byte;
    reader->sequence[reader->sequence_length] = '\0';
    reader->saw_string |= is_first && byte && strchr("]P_^X", byte);
    if (is_first && byte == '[') {
        reader->state = INPUT_CONTROL;
    } else if (is_first || byte >= '@' || byte < ' ' || reader->sequence_length + 1 == MAX_SEQUENCE_BYTES) {
        end_sequence(reader, out);
    }
}

static const char *word_starting(const struct answer_reader *reader, const char *start) {
    for (const char *const *word = reader->words; *word; word++)
        if (strncasecmp(*word, start, strlen(start)) == 0) return *word;
    return NULL;
}

/* False if the key is no part of an answer. */
static bool edit_answer(struct answer_reader *reader, unsigned char key) {
    size_t length = strlen(reader->typed);
    if (key == '\r' || key == '\n') {
        if (length) reader->answer = word_starting(reader, reader->typed);
        reader->is_armed = !length;
        *reader->typed = '\0';
    } else if (key == DEL || key == '\b') {
        reader->typed[length ? length - 1 : 0] = '\0';
    } else if (isalpha(key) && word_starting(reader, text_format("%s%c", reader->typed, key))) {
        memcpy(reader->typed + length, (char[]){(char)key, '\0'}, 2);
    } else {
        return false;
    }
    return true;
}

static void on_key(struct answer_reader *reader, unsigned char key, struct buffer *out) {
    bool interrupts = key && key == reader->interrupt && !reader->in_paste,
         suspends = key && key == reader->suspend && !reader->in_paste;
    if (reader->answer && (key == '\r' || key == '\n')) return;
    if (reader->is_armed && edit_answer(reader, key)) return;
    if (interrupts || suspends) *reader->typed = '\0';
    reader->saw_interrupt |= interrupts;
    reader->saw_suspend |= suspends;
    note_typing(reader, out);
    buffer_add(out, &key, 1);
}

void answer_reader_feed(struct answer_reader *reader, const unsigned char *input, size_t length,
                        struct buffer *out) {
    for (const unsigned char *byte = input; byte < input + length; byte++) {
        if (*byte == ESC) {
            pass_sequence(reader, out);
            memcpy(reader->sequence, "\033", 2);
            reader->sequence_length = 1;
            reader->state = INPUT_ESCAPE;
        } else if (reader->state == INPUT_KEYS) {
            on_key(reader, *byte, out);
        } else {
            in_sequence(reader, *byte, out);
        }
    }
}

void answer_reader_arm(struct answer_reader *reader, struct buffer *out) {
    pass_sequence(reader, out);
    reader->is_armed = !reader->in_paste && !reader->answer;
}

void answer_reader_finish(struct answer_reader *reader, struct buffer *out) {
    *reader->typed = '\0';
    pass_sequence(reader, out);
}
