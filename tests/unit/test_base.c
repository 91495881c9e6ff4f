#include "base/fd.h"
#include "base/number.h"
#include "base/os/descendants.h"
#include "base/os/path_search.h"
#include "base/os/proc.h"
#include "base/os/spawn.h"
#include "base/path.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void paths_compare_by_component(void **state) {
    (void)state;
    assert_string_equal(path_clean("//a/./b//"), "/a/b");
    assert_string_equal(path_clean("/."), "/");
    assert_string_equal(path_join("/a", "../b"), "/a/../b");
    assert_true(path_within("/a/b", "/a") && path_within("/a", "/a") && path_within("/a", "/"));
    assert_false(path_within("/ab", "/a") || path_within("/", "/a"));
    assert_true(path_compare("/a/z", "/a-b") < 0 && path_compare("/a", "/a/b") < 0);
}

static void numbers_take_units_and_reject_nonsense(void **state) {
    static const char *const bad[] = {
        "", "-1", "+1", "1.5", "1 ", "1X", "0x10", "1e3", "1.K", "9999999T", "18446744073709551616"};
    uint64_t value = 0;
    (void)state;
    assert_true(number_parse_size("2GiB", &value) && value == 2ULL << 30);
    assert_true(number_parse_size("1.5 kb", &value) && value == 1536);
    assert_true(number_parse_duration("1h30m", &value) && value == 5400);
    assert_true(number_parse_milli("0.25", &value) && value == 250);
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(number_parse_size(bad[i], &value) || number_parse_duration(bad[i], &value));
}

static void printable_text_cannot_drive_a_terminal(void **state) {
    (void)state;
    assert_string_equal(text_printable("é 日本 🙂"), "é 日本 🙂");
    assert_string_equal(text_printable("\x1b[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
    assert_string_equal(text_printable("\xc2\x9b"), "\\xc2\\x9b");
    assert_string_equal(text_printable("\xe2\x80\xa8"), "\\xe2\\x80\\xa8");
    assert_string_equal(text_printable("\xc0\xaf \xed\xa0\x80 \xe6"), "\\xc0\\xaf \\xed\\xa0\\x80 \\xe6");
}

static void a_proc_field_is_found_after_a_very_long_line(void **state) {
    const char *text =
        text_format("Name:\tKey: 1\nGroups:\t%*s\nKe\nKey:\t42 7\nLast:\t10\n", 100000, "Key: 2");
    SCOPED_FD fd = memfd_create("status", 0);
    const char *file = text_format("fd/%d", fd);
    (void)state;
    assert_true(fd_write_all(fd, text, strlen(text)));
    assert_int_equal(proc_field(getpid(), file, "Key:", 10), 42);
    assert_int_equal(proc_field(getpid(), file, "Last:", 8), 8);
    assert_int_equal(proc_field(getpid(), file, "Absent:", 10), -1);
}

static void count_release(void *count) { ++*(int *)count; }

static const char *serve_request(struct arena *lasting, int *released) {
    ARENA_SCOPE;
    arena_on_free(count_release, released);
    const char *temporary = text_format("%*s", 100000, "kept");
    {
        ARENA_USE(lasting);
        return text_trim(temporary);
    }
}

static void a_scope_frees_all_but_what_went_to_another_arena(void **state) {
    struct arena lasting = {0};
    int released = 0;
    size_t before = mallinfo2().uordblks;
    (void)state;
    const char *first = serve_request(&lasting, &released);
    for (int i = 1; i < 1000; i++) serve_request(&lasting, &released);
    assert_string_equal(first, "kept");
    assert_int_equal(released, 1000);
    assert_true(mallinfo2().uordblks < before + 100000);
    arena_free(&lasting);
}

static void a_relative_entry_of_path_counts_only_with_a_directory_to_start_from(void **state) {
    (void)state;
    assert_string_equal(path_search("/absent:bin:/bin/", NULL, "sh"), "/bin/sh");
    assert_string_equal(path_search("/absent:bin:/bin/", "/usr", "sh"), "/usr/bin/sh");
    assert_null(path_search(NULL, "/bin", "sh"));
    assert_null(path_search("/etc:/", NULL, "passwd"));
    assert_int_equal(path_search_files("/etc:/", NULL, "passwd").count, 1);
    assert_int_equal(path_search_files("/", NULL, "bin").count, 0);
}

static void a_child_gets_exactly_the_descriptors_that_are_mapped(void **state) {
    SCOPED_FD one = memfd_create("one", MFD_CLOEXEC);
    SCOPED_FD other = memfd_create("other", MFD_CLOEXEC);
    SCOPED_FD stray = memfd_create("stray", 0);
    const struct spawn_fd swapped[] = {{one, other}, {other, one}, {-1, stray}};
    const char *argv[] = {
        "sh", "-c", text_format("echo a >&%d; echo b >&%d; ! [ -e /dev/fd/%d ]", one, other, stray), NULL};
    struct process child;
    struct error err;
    (void)state;
    assert_true(
        spawn(&(struct spawn){"/bin/sh", argv, .fds = swapped, .fd_count = COUNT(swapped)}, &child, &err));
    assert_int_equal(process_wait(&child, NULL), 0);
    assert_string_equal(file_text(text_format("/proc/self/fd/%d", one), 9), "b\n");
    assert_string_equal(file_text(text_format("/proc/self/fd/%d", other), 9), "a\n");
    assert_false(spawn(&(struct spawn){.path = "/absent", .argv = argv}, &child, &err));
    assert_true(err.errnum == ENOENT && !child.pid);
}

static int wait_for_ever(void *unused) {
    (void)unused;
    return pause();
}

static void a_child_that_was_reaped_cannot_be_signalled(void **state) {
    struct process child;
    struct error err;
    (void)state;
    assert_true(spawn(&(struct spawn){.function = wait_for_ever, .name = "waiting"}, &child, &err));
    assert_true(process_signal(&child, 0));
    assert_int_equal(WTERMSIG(process_kill(&child)), SIGKILL);
    assert_false(process_signal(&child, 0));
}

static void a_last_message_arrives_though_its_sender_left_one_unread(void **state) {
    int ends[2];
    char got = 0;
    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    assert_true(fd_send(ends[0], "u", 1, -1) && fd_send(ends[1], "x", 1, -1));
    close(ends[1]);
    assert_int_equal(fd_receive_data(ends[0], &got, 1, MSG_DONTWAIT), 1);
    assert_int_equal(got, 'x');
    close(ends[0]);
}

static void starting_a_child_keeps_the_signal_of_another(void **state) {
    struct process child;
    struct error err;
    sigset_t only, before;
    (void)state;
    sigemptyset(&only);
    sigaddset(&only, SIGCHLD);
    assert_true(sigprocmask(SIG_BLOCK, &only, &before) == 0 && raise(SIGCHLD) == 0);
    assert_true(spawn(&(struct spawn){.function = wait_for_ever, .name = "waiting"}, &child, &err));
    assert_int_equal(sigtimedwait(&only, NULL, &(struct timespec){0}), SIGCHLD);
    process_kill(&child);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

enum { CHAIN_LENGTH = 200 };

/* Each process forks the next, and the last one writes its id to standard output. */
static int fork_a_chain(void *unused) {
    for (int length = 1; length < CHAIN_LENGTH; length++)
        if (fork() != 0) return wait_for_ever(unused);
    pid_t last = getpid();
    return fd_write_all(STDOUT_FILENO, &last, sizeof last) ? wait_for_ever(unused) : 1;
}

static void count_process(pid_t pid, void *count) { *(int *)count += pid > 0; }

static void descendants_are_found_and_signalled_at_any_depth(void **state) {
    struct process first;
    struct error err;
    int ends[2], count = 0, terminated = 0, status = 0;
    pid_t last = 0;
    (void)state;
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), 0);
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    const struct spawn request = {.function = fork_a_chain,
                                  .name = "chain",
                                  .fds = &(struct spawn_fd){ends[1], STDOUT_FILENO},
                                  .fd_count = 1};
    assert_true(spawn(&request, &first, &err));
    close(ends[1]);
    assert_int_equal(read(ends[0], &last, sizeof last), sizeof last);
    close(ends[0]);
    bool included = descendants_include(getpid(), last);
    descendants_each(getpid(), count_process, &count);
    descendants_signal(getpid(), SIGTERM);
    for (int reaped = 0; reaped < count && wait(&status) > 0; reaped++)
        terminated += WTERMSIG(status) == SIGTERM;
    process_forget(&first);
    descendants_end(NULL, NULL);
    assert_true(included);
    assert_int_equal(count, CHAIN_LENGTH);
    assert_int_equal(terminated, CHAIN_LENGTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_compare_by_component),
        cmocka_unit_test(a_scope_frees_all_but_what_went_to_another_arena),
        cmocka_unit_test(a_relative_entry_of_path_counts_only_with_a_directory_to_start_from),
        cmocka_unit_test(a_child_gets_exactly_the_descriptors_that_are_mapped),
        cmocka_unit_test(a_child_that_was_reaped_cannot_be_signalled),
        cmocka_unit_test(a_last_message_arrives_though_its_sender_left_one_unread),
        cmocka_unit_test(starting_a_child_keeps_the_signal_of_another),
        cmocka_unit_test(descendants_are_found_and_signalled_at_any_depth),
        cmocka_unit_test(numbers_take_units_and_reject_nonsense),
        cmocka_unit_test(printable_text_cannot_drive_a_terminal),
        cmocka_unit_test(a_proc_field_is_found_after_a_very_long_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
