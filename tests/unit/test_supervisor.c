/* The real runner and supervisor, with a backend that has no process, namespace, Landlock or seccomp. Its
 * "program" is a few handlers on the runner's loop. */
#include "backends/common/services.h"
#include "base/fd.h"
#include "base/os/clock.h"
#include "base/os/remove.h"
#include "base/path.h"
#include "runner/cli/commands/commands.h"
#include "tests/unit/support.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { CALLS_FD = 9, FLOOD = 20000 };

struct fake_sandbox {
    struct sandbox base;
    const struct sandbox_request *request;
    int signals; /* the read end of `base.control` */
    struct loop_source timer, signalled;
    size_t ticks, heap_at_start;
};

static void note_call(const char *name) { dprintf(CALLS_FD, "%s ", name); }

static struct fake_sandbox *fake_of(struct sandbox *base) {
    return CONTAINER_OF(base, struct fake_sandbox, base);
}

static bool runs(const struct sandbox_request *request, const char *program) {
    return text_equal(request->spec->invocation.argv.items[0], program);
}

static void exit_with(const struct fake_sandbox *fake, int code, int signal) {
    event_emit(&fake->request->sink, (struct run_event){EVENT_EXITED, .exit = {code, signal}});
}

/* Its texts are freed when the handler returns. */
static void deny(const struct fake_sandbox *fake) {
    const struct denial denial = {text_format("fake"), DOMAIN_SYSCALL, text_format("reboot"),
                                  .cause = text_format("not here")};
    event_emit(&fake->request->sink, (struct run_event){EVENT_DENIED, .denial = denial});
}

static void greet(void *owner) {
    const struct fake_sandbox *fake = owner;
    EACH (fd, &fake->request->stdio.fds)
        if (fd->theirs == STDERR_FILENO) dprintf(fd->ours, "hello\n");
    deny(fake);
    deny(fake);
    exit_with(fake, 7, 0);
}

/* Exits 1 if the heap has grown. */
static void flood(void *owner) {
    struct fake_sandbox *fake = owner;
    if (++fake->ticks == 2) fake->heap_at_start = mallinfo2().uordblks;
    deny(fake);
    if (fake->ticks < FLOOD)
        loop_after(fake->request->loop, &fake->timer, 0, flood, fake);
    else
        exit_with(fake, mallinfo2().uordblks > fake->heap_at_start + FLOOD, 0);
}

static void die_of_signal(void *owner) {
    const struct fake_sandbox *fake = owner;
    char signal = 0;
    if (read(fake->signals, &signal, 1) == 1) exit_with(fake, 0, signal);
}

static void probe(const struct backend *self, enum probe depth, const struct spec *spec,
                  struct capabilities *out) {
    (void)self, (void)spec;
    note_call(depth == PROBE_QUICK ? "probe" : "thorough_probe");
    capabilities_offer_closed(out);
    capabilities_observe(out, CONTROL_WALL_CLOCK);
}

static void narrow(const struct backend *self, const struct spec *spec, struct capabilities *capabilities) {
    (void)self, (void)spec, (void)capabilities;
    note_call("narrow");
}

static bool check(const struct backend *self, const struct sandbox_request *request, struct error *err) {
    (void)self, (void)request, (void)err;
    note_call("check");
    return true;
}

static bool create(const struct backend *self, const struct sandbox_request *request, struct sandbox **out,
                   struct error *err) {
    struct fake_sandbox *fake = NEW(struct fake_sandbox);
    int control[2] = {-1, -1};
    note_call("create");
    if (runs(request, "slow_to_boot")) sleep(1);
    bool made = pipe2(control, O_CLOEXEC) == 0;
    *fake = (struct fake_sandbox){{self, control[0], control[1], -1}, request, .signals = control[0]};
    *out = &fake->base;
    return (made && !runs(request, "unbuildable")) || error_set(err, 0, "the fake sandbox fell over");
}

static enum start_result start(struct sandbox *base, struct error *err) {
    struct fake_sandbox *fake = fake_of(base);
    const struct sandbox_request *request = fake->request;
    note_call("start");
    if (runs(request, "absent")) {
        error_set(err, ENOENT, "exec");
        return START_NOT_FOUND;
    }
    loop_when_readable(request->loop, &fake->signalled, fake->signals, die_of_signal, fake);
    if (runs(request, "greet")) loop_after(request->loop, &fake->timer, 0, greet, fake);
    if (runs(request, "flood")) loop_after(request->loop, &fake->timer, 0, flood, fake);
    if (runs(request, "terminated")) kill(getpid(), SIGTERM);
    return START_RUNNING;
}

static void send_signal(struct sandbox *base, int signal, enum signal_target target) {
    note_call(target == SIGNAL_PROGRAM ? "signal_program" : "signal_others");
    dprintf(base->control, "%c", signal);
}

static void set_foreground(struct sandbox *base, bool foreground) {
    (void)base, (void)foreground;
    note_call("set_foreground");
}

static void kill_sandbox(struct sandbox *base) {
    (void)base;
    note_call("kill");
}

static void stop(struct sandbox *base, struct rusage *usage) {
    note_call("stop");
    loop_cancel(&fake_of(base)->timer);
    loop_cancel(&fake_of(base)->signalled);
    usage->ru_maxrss = 3;
}

static void destroy(struct sandbox *base) {
    note_call("destroy");
    close(base->exited);
    close(base->control);
}

static struct trace read_trace(struct sandbox *base, struct trace_cursor *cursor) {
    (void)base, (void)cursor;
    return (struct trace){0};
}

static const struct backend fake_backend = {"fake",
                                            {"1", "test", "none", .conformant = true},
                                            BOUNDARY_SHARED_KERNEL,
                                            probe,
                                            narrow,
                                            check,
                                            create,
                                            start,
                                            send_signal,
                                            set_foreground,
                                            kill_sandbox,
                                            read_trace,
                                            stop,
                                            destroy,
                                            NULL};
const struct backend *const backends[] = {&fake_backend, NULL};

strings backend_programs(void) { return (strings){0}; }

struct result {
    const char *home, *arguments;
    int status;
    const char *calls, *output, *report;
};

static int run_in_home(void *argument) {
    const struct result *run = argument;
    strings words =
        text_split(text_format("--profile workspace --report %s/report %s", run->home, run->arguments), ' ');
    PUSH(&words, NULL);
    if (clearenv() != 0 || setenv("HOME", run->home, 1) < 0 || !fd_fill_standard()) return -1;
    if (chdir(run->home) < 0 || mkdir("project", 0700) < 0 || chdir("project") < 0) return -1;
    return command_run((char **)words.items, true);
}

static const char *text_of(int fd) { return file_text(text_format("/proc/self/fd/%d", fd), 1 << 20); }

/* In a child, since a run takes over its process's signals and descriptors. */
static struct result run_aasm(const char *arguments) {
    struct result run = {mkdtemp(text_format("/tmp/aasm-unit-XXXXXX")), .arguments = arguments};
    SCOPED_FD calls = memfd_create("calls", MFD_CLOEXEC);
    SCOPED_FD output = memfd_create("output", MFD_CLOEXEC);
    const struct spawn_fd fds[] = {{output, STDERR_FILENO}, {calls, CALLS_FD}};
    struct process child;
    struct error err;
    assert_non_null(run.home);
    assert_true(spawn(
        &(struct spawn){
            .function = run_in_home, .argument = &run, .name = "aasm", .fds = fds, .fd_count = COUNT(fds)},
        &child, &err));
    int status = process_wait(&child, NULL);
    run = (struct result){run.home,       arguments,       WEXITSTATUS(status),
                          text_of(calls), text_of(output), file_text(path_join(run.home, "report"), 1 << 20)};
    remove_tree(AT_FDCWD, run.home);
    assert_true(WIFEXITED(status));
    return run;
}

static void a_run_goes_through_the_contract_and_its_events_become_evidence(void **state) {
    const struct result run = run_aasm("greet");
    (void)state;
    assert_int_equal(run.status, 7);
    assert_string_equal(run.calls, "probe narrow create start kill stop destroy ");
    assert_contains(run.output, "hello\n");
    assert_contains(run.report, "backend_id=fake\n");
    assert_contains(run.report, "domain.syscall.claim=denied_before_execution\n");
    assert_contains(run.report, "largest_process_bytes=3072\n");
    assert_contains(run.report, ".execution-receipt.json\n");
}

static void a_signal_is_forwarded(void **state) {
    const struct result run = run_aasm("terminated");
    (void)state;
    assert_int_equal(run.status, STATUS_SIGNALLED + SIGTERM);
    assert_string_equal(run.calls, "probe narrow create start signal_program kill stop destroy ");
}

static void the_watchdog_needs_nothing_of_a_backend_but_the_contract(void **state) {
    const struct result run = run_aasm("--max-wall-clock-seconds 1 idle");
    (void)state;
    assert_int_equal(run.status, STATUS_TIMED_OUT);
    assert_contains(run.report, "ended_by=max_wall_clock_seconds\n");
}

static void the_wall_clock_starts_after_the_boot(void **state) {
    const int64_t before = clock_boot_milliseconds();
    (void)state;
    assert_int_equal(run_aasm("--max-wall-clock-seconds 1 slow_to_boot").status, STATUS_TIMED_OUT);
    assert_true(clock_boot_milliseconds() - before >= 2000);
}

static void a_failed_create_is_cleaned_up_and_never_started(void **state) {
    const struct result run = run_aasm("unbuildable");
    (void)state;
    assert_int_equal(run.status, STATUS_REFUSED);
    assert_string_equal(run.calls, "probe narrow create kill stop destroy thorough_probe narrow ");
    assert_contains(run.output, "the fake sandbox fell over");
}

static void a_program_that_is_not_found_still_has_a_receipt(void **state) {
    const struct result run = run_aasm("absent");
    (void)state;
    assert_int_equal(run.status, STATUS_NOT_FOUND);
    assert_contains(run.report, ".execution-receipt.json\n");
}

static void a_dry_run_creates_nothing(void **state) {
    const struct result run = run_aasm("--dry-run greet");
    (void)state;
    assert_int_equal(run.status, 0);
    assert_string_equal(run.calls, "thorough_probe narrow check ");
}

static void events_do_not_grow_the_supervisor(void **state) {
    (void)state;
    assert_int_equal(run_aasm("flood").status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_goes_through_the_contract_and_its_events_become_evidence),
        cmocka_unit_test(a_signal_is_forwarded),
        cmocka_unit_test(the_watchdog_needs_nothing_of_a_backend_but_the_contract),
        cmocka_unit_test(the_wall_clock_starts_after_the_boot),
        cmocka_unit_test(a_failed_create_is_cleaned_up_and_never_started),
        cmocka_unit_test(a_program_that_is_not_found_still_has_a_receipt),
        cmocka_unit_test(a_dry_run_creates_nothing),
        cmocka_unit_test(events_do_not_grow_the_supervisor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
