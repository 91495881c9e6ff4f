/* Tells the answer to a question from the rest of a terminal's input, which is for the program.
 *
 * A program can make a terminal send text, by a query. A terminal replies in order, so the question begins
 * with queries of its own, for the cursor's position at columns that the program cannot guess. Whatever the
 * program has provoked comes before their replies. */
#pragma once

#include "base/text.h"

enum { CHECK_COUNT = 12, CHECK_COLUMNS = 16, MAX_SEQUENCE_BYTES = 32, MAX_WORD_BYTES = 16 };
/* A reader writes out no more than it reads, and this much that it held from before. */
enum { MAX_READER_HELD_BYTES = (CHECK_COUNT + 1) * MAX_SEQUENCE_BYTES + MAX_WORD_BYTES };

enum input_state { INPUT_KEYS, INPUT_ESCAPE, INPUT_CONTROL };

struct answer_reader {
    const char *const *words;           /* ends with NULL. The start of one, and then Enter, is an answer */
    unsigned char columns[CHECK_COUNT]; /* each from 1 to CHECK_COLUMNS */
    unsigned char interrupt, suspend;   /* the keys; or 0 */
    bool keeps_paste_marks;             /* the program has asked for bracketed paste */

    bool is_checked; /* the replies have come */
    bool saw_string; /* a reply of the kind that can hold a program's text */
    bool is_armed;   /* keys count. Any that cannot be part of an answer clears it */
    bool saw_interrupt, saw_suspend;
    const char *answer; /* one of `words`, or NULL */
    char typed[MAX_WORD_BYTES];

    enum input_state state;
    bool in_paste;
    char sequence[MAX_SEQUENCE_BYTES];
    size_t sequence_length, report_count;
    char reports[CHECK_COUNT][MAX_SEQUENCE_BYTES]; /* the latest of the cursor's position */
};

/* Adds what is for the program to `out`. */
void answer_reader_feed(struct answer_reader *reader, const unsigned char *input, size_t length,
                        struct buffer *out);
/* Once nothing has come for a while. Does nothing during a paste. */
void answer_reader_arm(struct answer_reader *reader, struct buffer *out);
/* Adds what it holds for the program. An answer that was begun is dropped. */
void answer_reader_finish(struct answer_reader *reader, struct buffer *out);
