#include "runner/supervisor/terminal_filter.h"
#include "tests/unit/support.h"

#define E "\033"
#define ST E "\\"

static const char *run(struct terminal_filter *filter, const char *text, size_t piece) {
    struct buffer all = {0};
    for (size_t left = strlen(text); left;) {
        size_t length = left < piece ? left : piece;
        char *out = arena_alloc(length * FILTER_GROWTH + MAX_HELD_BYTES, 1);
        size_t wrote = terminal_filter_run(filter, text, length, out);
        assert_true(wrote <= length * FILTER_GROWTH + MAX_HELD_BYTES);
        buffer_add(&all, out, wrote);
        text += length;
        left -= length;
    }
    return buffer_text(&all);
}

static void check(struct terminal_filter settings, const char *text, const char *expected) {
    static const size_t pieces[] = {1, 2, 3, 5, 4096};
    for (size_t i = 0; i < COUNT(pieces); i++) {
        struct terminal_filter filter = settings;
        assert_string_equal(text_printable(run(&filter, text, pieces[i])), text_printable(expected));
    }
}

static const char *text_of(struct mode_text text) {
    return text_printable(text_slice(text.bytes, text.length));
}

static void clipboard_and_file_sequences_are_removed(void **state) {
    static const char *const starts[] = {E "]", "\x9d", "\xc2\x9d", E E "]"};
    static const char *const ends[] = {"\a", ST, "\x9c", "\xc2\x9c"};
    static const char *const bodies[] = {"52;c;eA==",
                                         "52;c;?",
                                         "52;;eA\r\n==",
                                         "0052;c;?",
                                         " +52;c;?",
                                         "5\n2\177;c;?",
                                         "52",
                                         "4294967348;c;?",
                                         "5522;type=read;Lg==",
                                         "5113;ac=send;id=a",
                                         "1337;Copy=:eA==",
                                         "1337;CopyToClipboard=",
                                         "50;CopyToClipboard=",
                                         "1337;RequestUpload=format=tgz",
                                         "1337;File=name=eA==:eA==",
                                         "1337;File=inline=1;inline=0:eA==",
                                         "1337;File=name=inline=1:eA==",
                                         "1337;File=inline=10:eA==",
                                         "1337;MultipartFile=size=1"};
    static const char *const others[] = {E "P@kitty-cmd{}" ST, E "_far2l:eA==\a", E "P1000p" ST, E "[5i",
                                         "\x9b?5i"};
    (void)state;
    for (size_t i = 0; i < COUNT(starts) * COUNT(ends); i++)
        for (size_t j = 0; j < COUNT(bodies); j++)
            check((struct terminal_filter){0},
                  text_format("a%s%s%sb", starts[i / COUNT(ends)], bodies[j], ends[i % COUNT(ends)]), "ab");
    for (size_t i = 0; i < COUNT(others); i++)
        check((struct terminal_filter){0}, text_format("a%sb", others[i]), "ab");
    check((struct terminal_filter){0}, text_format("a" E "]%05000d;c;?\ab", 52), "ab");
}

static void passthrough_and_malformed_starts_hide_nothing(void **state) {
    static const char *const cases[][2] = {
        {E "Ptmux;" E E "]52;c;?\a" ST "b", E "Ptmux;" ST "b"},
        {E "Ptmux;" E E "]52;c;?" E ST ST "b", E "Ptmux;" ST "b"},
        {E "P" E "]52;c;eA" ST E "P==\a" ST "b", E "P" ST E "P" ST "b"},
        {E "P" E "]5" ST E "P2;c;?\a" ST, E "P" ST E "P" ST},
        {E "Ptmux;" E E ST "]52;c;?\a", E "Ptmux;" ST "]52;c;?\a"},
        {E "\n]52;c;?\a", "\n]52;c;?\a"},
        {E "é]52;c;?\a", "é]52;c;?\a"},
        {E "]5" E "]52;c;?\a2;c;?\a", "2;c;?\a"},
        {E "]52;c;eA" E "[1mb", E "[1mb"},
        {E "]52;c;eA\030b", "\030b"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) check((struct terminal_filter){0}, cases[i][0], cases[i][1]);
    check((struct terminal_filter){.under_screen = true}, E "P;" E ST "]52;", E "P;" ST "]52;");
    check((struct terminal_filter){.maybe_8_bit = true}, "”52;c;?\a", "”52" ST ";c;?\a");
}

static void all_else_passes_at_once_and_unchanged(void **state) {
    static const char *const cases[] = {"plain ]52;c;?\a\r\n",
                                        "“quoted”",
                                        "”5",
                                        "” 52; ”52 ”1234567 ",
                                        "” \n" E "[m",
                                        "£ Ý ѝ 😝 ✜",
                                        "\xff\xe9x",
                                        E "[1;38;2;1;2;3m",
                                        E "[?1049h" E "[6n" E "[>c",
                                        E "(0" E "7" E "M",
                                        E "]0;title ”\a",
                                        E "]2;t" ST,
                                        E "]8;;https://a.test/52;" ST "link" E "]8;;" ST,
                                        E "]104" ST,
                                        E "]112\a",
                                        E "]11;?" ST,
                                        E "]133;A\a",
                                        E "]520;x\a",
                                        E "]5;0;?\a",
                                        E "]50;CursorShape=1\a",
                                        E "]P0123456",
                                        E "]1337;SetMark\a",
                                        E "]1337;File=size=1;inline=1:eA==\a",
                                        E "]1337;MultipartFile=inline=1\a",
                                        E "]1337;FilePart=eA==\a",
                                        E "Pq#0;2;0;0;0~-" ST,
                                        E "P+q544e" ST,
                                        E "P1$r" ST,
                                        E "_Ga=T;eA==" ST,
                                        E "ktitle" ST,
                                        E "Ptmux;" E E "]9;done\a" ST,
                                        E "Ptmux;" E E "_Ga=T;eA==" E ST ST,
                                        E "P" E "]9;done\a" ST,
                                        ("\xc2\x9b"
                                         "1m")};
    (void)state;
    for (size_t i = 0; i < COUNT(cases) * 2; i++)
        check((struct terminal_filter){.maybe_8_bit = i % 2}, cases[i / 2], cases[i / 2]);
    check((struct terminal_filter){0}, "”52;c", "”52;c");
}

/* As the most lenient terminal reads it: without controls, passthrough's wrapping, or leading zeros. */
static bool reaches_the_clipboard(const char *text) {
    static const char *const same[][2] = {{ST E "P", ""}, {"\n", ""}, {"\xc2\x9d", E "]"}, {"]0", "]"}};
    for (size_t before = SIZE_MAX; strlen(text) != before;) {
        before = strlen(text);
        for (size_t i = 0; i < COUNT(same); i++) text = text_replace(text, same[i][0], same[i][1]);
    }
    return strstr(text, E "]52;");
}

static void no_mix_of_fragments_gets_through(void **state) {
    static const char *const parts[] = {"\033",        "\033", "]",        "\033]", "5",    "2",      "52",
                                        ";",           "52;",  "0",        "\n",    "\a",   "\033\\", "\033P",
                                        "\033\\\033P", "\xc2", "\xc2\x9d", "\x9d",  "\030", "[",      "x"};
    size_t attempts = 0;
    (void)state;
    for (uint64_t seed = 0; seed < 50000; seed++) {
        ARENA_SCOPE;
        struct buffer text = {0};
        random_seed(seed);
        for (size_t count = 3 + random_below(10); count; count--)
            buffer_printf(&text, "%s", parts[random_below(COUNT(parts))]);
        const char *out =
            run(&(struct terminal_filter){.under_screen = true}, buffer_text(&text), 1 + random_below(8));
        attempts += reaches_the_clipboard(buffer_text(&text));
        if (reaches_the_clipboard(out))
            fail_msg("%s gave %s", text_printable(buffer_text(&text)), text_printable(out));
    }
    assert_true(attempts > 1000);
}

static void only_what_was_left_set_is_undone(void **state) {
    static const char *const cases[][2] = {
        {"text" E "[2J", ""},
        {E "[?1049h" E "[?25l" E "[?25h" E "[?1049l" E "[1;31m" E "[22;39m" E "[>1u" E "[<u" E "]0;t\a", ""},
        {E "[?1000;1006;1004h" E "[?2004h" E "[?1004l", E "[?1000l" E "[?1006l" E "[?2004l"},
        {E "[?25l" E "[4h" E "[?4h", E "[4l" E "[?25h"},
        {E "[>1u" E "[?1049h" E "[>3u" E "[>5u", E "[<2u" E "[?1049l" E "[<1u"},
        {E "[=1u" E "[>4;2m" E "[5 q" E "=" E "(0", E "[=0u" E "[>4m" E "[0 q" E ">" E "(B"},
        {E "[38;5;0m", E "[m"},
        {E "[38;2;1;3;4m" E "[39m", ""},
        {E "[2;9r", E "7" E "[r" E "8"},
        {"\xc2\x9b?47h", E "[?47l"},
        {E "[?1049h" E "c", ""},
        {E "Pq~~", ST},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct terminal_filter filter = {0};
        run(&filter, cases[i][0], 1);
        assert_string_equal(text_of(terminal_filter_suspend(&filter)), text_printable(cases[i][1]));
        assert_string_equal(text_of(terminal_filter_suspend(&filter)), "");
    }
}

static void a_continued_program_gets_back_the_modes_that_it_still_wants(void **state) {
    struct terminal_filter filter = {0};
    (void)state;
    run(&filter, E "[?1049h" E "[>3u" E "[?1000;2004h", 1);
    assert_string_equal(text_of(terminal_filter_resume(&filter)), "");
    terminal_filter_suspend(&filter);
    run(&filter, E "[?2004l", 1);
    assert_string_equal(text_of(terminal_filter_resume(&filter)),
                        text_printable(E "[?1049h" E "[>3u" E "[?1000h"));
    assert_string_equal(text_of(terminal_filter_suspend(&filter)),
                        text_printable(E "[?1000l" E "[<1u" E "[?1049l"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clipboard_and_file_sequences_are_removed),
        cmocka_unit_test(passthrough_and_malformed_starts_hide_nothing),
        cmocka_unit_test(all_else_passes_at_once_and_unchanged),
        cmocka_unit_test(no_mix_of_fragments_gets_through),
        cmocka_unit_test(only_what_was_left_set_is_undone),
        cmocka_unit_test(a_continued_program_gets_back_the_modes_that_it_still_wants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
