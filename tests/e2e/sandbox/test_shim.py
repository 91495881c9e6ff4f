"""The shim sees what it should, breaks nothing, and is believed no further than its word."""

import errno
import signal
import textwrap

import pytest

from harness import AS_ROOT, DROP, NATIVE, REPOSITORY, listed, parse_report, succeeded
from records import domain, logged, receipt

SEEN = """open fortified openat fopen opendir stat fstatat access creat chmod mkdir unlink rename execv execle execlp
    spawn realpath syscall"""
TRACE_BUFFER = """
import mmap
buffer = mmap.mmap(os.open("/dev/aasm/trace", os.O_RDWR), 0)
def forge(*records):
    data = b"".join((struct.pack("IHBB", 1, len(t), a, e) + t).ljust((len(t) + 15) // 8 * 8, b"\\0")
                    for a, e, t in records)
    start = 4040 + 4 * 32768
    buffer[start:start + len(data)] = data
    buffer[12:16] = struct.pack("I", len(data))
"""


def build(box, *options, compiler="gcc"):
    box.write("callers.c", (REPOSITORY / "tests/e2e/programs/callers.c").read_bytes())
    succeeded(box.bare(compiler, "-D_GNU_SOURCE", "-O2", "-pthread", *options, "-o", "callers", "callers.c"))


def targets(box, **wanted):
    return {event["target"] for event in logged(box, source="shim", **wanted)}


@pytest.mark.parametrize(
    "compiler, options",
    [
        ("gcc", []),
        ("gcc", ["-D_FORTIFY_SOURCE=2"]),
        ("gcc", ["-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64", "-no-pie"]),
        ("gcc", ["-fsanitize=address"]),
        ("gcc", ["-fsanitize=address", "-static-libasan"]),
        ("musl-gcc", []),
    ],
    ids=["plain", "fortified", "large-files", "asan", "static-asan", "musl"],
)
def test_each_call_is_seen_and_gives_what_it_gives_unobserved(box, needs, compiler, options):
    needs(compiler)
    build(box, *options, compiler=compiler)
    for name in SEEN.split():
        box.write(box.outside / name, "", 0o755)
    flags = ["--env", "ASAN_OPTIONS=detect_leaks=0"]
    for place in (box.mkdir("granted"), box.outside):
        runs = []
        for level in ("off", "all", "denials"):
            box.host("rm -rf granted/*")
            result = box.run("./callers", "calls", place, flags=[*flags, "--trace", level])
            runs.append((succeeded(result), result.stderr))
        assert runs[0] == runs[1] == runs[2] and f"fault -1 {errno.EFAULT}" in runs[0][0]
    assert targets(box, type="denial") == {str(box.outside / name) for name in SEEN.split()}


@pytest.mark.parametrize("case", ["closed", "signals", "forks", "filtered", "inherited"])
def test_it_works_in_hard_calling_contexts(box, case):
    build(box)
    assert box.run("./callers", case, box.key).returncode == 0
    assert targets(box, type="denial") == {str(box.key)}
    if case == "forks":
        assert sum(event["count"] for event in logged(box, type="denial")) == 20000 + 100


def test_a_static_program_runs_and_is_reported_as_unseen(box):
    result, report = box.reported(box.probe, "read", box.key, flags=["--read", box.probe])
    assert (result.returncode, report["trace.processes"]) == (errno.ENOENT, "0") and "static" in report["trace.unseen"]
    assert "the shim has no records" in succeeded(box.bare(box.aasm, "explain"))


def test_the_users_own_preload_is_kept_and_comes_first(box):
    box.write("mine.c", "int access(const char *path, int mode) { return 0; } int getuid(void) { return 7; }")
    box.host("gcc -shared -fPIC -o mine.so mine.c")
    script = f"import os; print(os.getuid(), os.access('/absent', 4), os.path.exists('{box.key}'))"
    assert succeeded(box.python(script, flags=["--env", f"LD_PRELOAD={box.project}/mine.so"])) == "7 True False\n"
    assert str(box.key) in targets(box, type="denial")
    assert (
        box.ok("LD_PRELOAD=$LD_PRELOAD:./mine.so /usr/bin/python3 -c \"import os; print(os.access('/absent', 4))\"")
        == "True\n"
    )


@pytest.mark.parametrize(
    "definition, option",
    [
        ("int access(const char *path, int mode) { return mine(path, mode); }", "-Wl,--hash-style=sysv"),
        ('int access(const char *path, int mode) __attribute__((ifunc("resolve")));', "-Wl,--hash-style=gnu"),
    ],
    ids=["no-gnu-hash", "ifunc"],
)
def test_dlsym_finds_a_definition_that_the_shims_own_lookup_cannot(box, definition, option):
    """The library's access() prints a word, which libc's does not. The record shows that the shim came first."""
    box.write(
        "library.c",
        f"""#include <errno.h>
        #include <stdio.h>
        static int mine(const char *path, int mode) {{ return puts("mine"), errno = ENOENT, -1; }}
        static void *resolve(void) {{ return mine; }}
        {definition}""",
    )
    box.write(
        "main.c",
        """#include <errno.h>
        #include <unistd.h>
        int main(int count, char **words) { return access(words[1], R_OK) < 0 ? errno : 0; }""",
    )
    box.host(f"gcc -shared -fPIC {option} -o library.so library.c; gcc -o main main.c {box.project}/library.so")
    result = box.run("./main", box.key)
    assert (result.returncode, result.stdout) == (errno.ENOENT, "mine\n")
    assert targets(box, type="denial") == {str(box.key)}


def test_trace_all_says_what_was_executed_opened_changed_and_connected_to(box):
    box.write("input", "")
    script = """cat input >output; mkdir made; mv output made/moved; rm made/moved; ./absent
        /usr/bin/python3 -c "import socket; s = socket.create_server(('', 4000))
socket.create_connection(('127.0.0.1', 4000))" """
    box.sh(script, flags=["--trace", "all"])
    seen = {(event["action"], event["target"].removeprefix(f"{box.project}/")) for event in logged(box, type="access")}
    assert {
        ("exec", "/usr/bin/cat"),
        ("read", "input"),
        ("write", "output"),
        ("create", "made"),
        ("rename", "output"),
        ("remove", "made/moved"),
        ("connect", "127.0.0.1:4000"),
    } <= seen and ("exec", "absent") not in seen
    box.sh(script)
    assert logged(box, type="access") == []


def test_trace_off_leaves_no_shim_and_no_control_depends_on_it(box):
    script = f'echo "[$LD_PRELOAD]"; ls /dev/aasm; cat {box.key}'
    result = box.sh(script, flags=["--trace", "off"])
    assert result.stdout == "[]\n" and "aasm:" not in result.stderr
    assert "--trace is off" in succeeded(box.bare(box.aasm, "explain"))
    box.host(f"cp -R {box.prefix}/bin {box.prefix}/libexec {box.outside}; rm {box.outside}/libexec/aasm/*.so")
    box.aasm = box.outside / "bin/aasm"
    result, report = box.reported("sh", "-c", script)
    assert result.stdout == "[]\n" and "make install" in report["trace.unseen"]


def test_a_full_tmp_and_a_low_file_size_limit_do_not_harm_it(box):
    script = f"cat /dev/zero >/tmp/full; for i in $(seq 300); do test -e /absent/$i; done; test -e {box.key}; exit 0"
    assert box.sh(script, flags=["--max-tmp-bytes=64K", "--max-file-size-bytes=1M"]).returncode == 0
    assert str(box.key) in targets(box, type="denial")
    assert succeeded(box.bare("prlimit", "--fsize=100000", *box.command("echo", "ran"))) == "ran\n"


@pytest.mark.parametrize("policy", ["{}", "syscalls: {deny: [madvise]}"])
@pytest.mark.parametrize("full", [False, True])
def test_a_trace_buffer_on_a_full_disk_loses_records_and_not_the_program(box, full, policy):
    """Without namespaces, the trace buffer shares a file system with the program's TMPDIR."""
    disk = box.env["TMPDIR"] = str(box.mkdir(box.base / "disk"))
    mount = ["unshare", "--mount", *([] if AS_ROOT else ["--map-root-user"]), "sh", "-c"]
    box.enter = [*mount, f'mount -t tmpfs -o size=2m none {disk} && exec "$@"', "sh", *DROP]
    script = "cat /dev/zero >$TMPDIR/full; " * full + "for i in $(seq 2000); do test -e /absent/$i; done; echo done"
    flags = ["--isolation-backend", NATIVE, "--policy", box.policy(policy)]
    result, report = box.reported("sh", "-c", script, flags=flags)
    assert (result.stdout, report["decision_count"]) == ("done\n", "0") and "trace.processes" in report
    assert (int(report["trace.dropped"]) > 0) == (full and policy == "{}")


def test_a_filter_from_outside_that_denies_madvise_costs_no_record(box):
    script = "for i in $(seq 2000); do test -e /absent/$i; done; true"
    command = box.command("sh", "-c", script, flags=["--isolation-backend", NATIVE, "--report", box.base / "report"])
    succeeded(box.bare(box.prefix / "helpers/pretend", "no-madvise", *command))
    assert parse_report((box.base / "report").read_text())["trace.dropped"] == "0"


def test_forged_records_stay_text_and_never_raise_a_claim_above_observed(box):
    evil = box.write(box.outside / "\x1b[2J'\n\u202e", "")
    targets = (bytes(evil), b"a.test", b"/", b"\2\0\0P\1\2\3\4")
    script = f"forge(*[(a, e, t) for a in range(12) for e in (0, 2, 13, 30, 101) for t in {targets}]); exit(1)"
    result, report = box.reported(
        *box.python_command(TRACE_BUFFER + script), flags=["--fail-on-denial", "--no-proxy", "--trace=all"]
    )
    assert result.returncode == 1 and report["decision_count"] == "0" and int(report["trace.dropped"]) > 0
    whole = receipt(box)
    assert {entry["claim"]["value"] for entry in whole["body"]["domains"]} == {"observed", "unmeasured"}
    assert not any(entry["prevention_supported"] for entry in whole["body"]["domains"])
    shown = result.stderr + succeeded(box.bare(box.aasm, "explain"))
    assert "\\x1b[2J" in shown and not set(shown) & {"\x1b", "\u202e"} and "--read /\n" not in shown


@pytest.mark.parametrize("seed", range(4))
def test_a_trace_buffer_full_of_garbage_harms_nothing(box, seed):
    script = f"import random\nrandom.seed({seed})\nbuffer[:] = random.randbytes(len(buffer))\n"
    script += f"os.system('cat {box.key}; ls /absent')"
    assert box.python(TRACE_BUFFER + script).returncode == 0
    assert domain(receipt(box), "syscall")["state"]["value"] == "prevention"


def test_paths_that_are_slow_to_follow_cannot_hold_the_supervisor(box):
    script = """
        os.mkdir("d")
        for index in range(30):
            os.symlink("d/../" * 700 + f"l{index + 1}", f"l{index}")
        forge(*[(1, 2, f"{os.getcwd()}/l0/{index}".encode()) for index in range(5000)])"""
    assert int(box.reported(*box.python_command(TRACE_BUFFER + textwrap.dedent(script)))[1]["trace.dropped"]) > 1000


def test_node_is_seen_though_it_makes_some_calls_by_number(box, needs):
    needs("node")
    module = box.write(box.outside / "module.js", "")
    assert f"--read {module}" in box.run("node", module).stderr
    assert "aasm:" not in box.run("node", "-e", "process.exit(1)").stderr


def test_a_flood_is_bounded_and_counted_and_pushes_out_nothing_else(box, lab):
    script = f"""
        os.path.exists("{box.key}")
        for index in range(40000):
            os.path.exists(f"/absent/{{index}}"), os.path.exists(f"absent/{{index}}")
        exchange("other.test", 1)
        os.system("unshare -U true")
        os.kill(os.getpid(), signal.SIGKILL)"""
    result, report = box.reported(*box.python_command(script), flags=["--allow-host=svc.test"])
    assert result.returncode == 128 + signal.SIGKILL and int(report["trace.dropped"]) > 50000
    assert {event["source"] for event in logged(box, type="denial")} == {"shim", "proxy", "seccomp"}
    assert len(logged(box)) < 2500 and len(listed(report, "decision", "domain")) == 2
    assert "for which there was no room" in succeeded(box.bare(box.aasm, "explain"))


@pytest.mark.parametrize("flood", [0, 6000])
def test_once_misses_have_no_room_each_is_counted_and_a_denial_is_still_named(box, flood):
    script = f"""
        os.path.exists("absent")
        for index in range({flood}):
            os.path.exists(f"absent-{{index}}")
        for _ in range(10000):
            os.path.exists("absent")
        os.path.exists("{box.key}")"""
    _, report = box.reported(*box.python_command(script))
    dropped = int(report["trace.dropped"])
    assert 10000 < dropped < 10000 + flood if flood else dropped == 0
    assert str(box.key) in [event["target"] for event in logged(box, type="denial")]


def test_a_look_does_not_hide_the_read_that_follows_it(box):
    (box.project / "link").symlink_to(box.key)
    script = """
        for name in ("absent", "link"):
            os.path.exists(name)
            try:
                open(name)
            except FileNotFoundError:
                pass"""
    succeeded(box.run(*box.python_command(script)))
    assert [event["action"] for event in logged(box, type="denial", target=str(box.key))] == ["look", "read"]
    assert not [target for target in targets(box) if target.endswith("/absent")]


def test_a_later_process_maps_the_trace_buffer_only_when_it_needs_it(box):
    box.write(
        "late.c",
        """#include <pthread.h>
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        static void *idle(void *unused) { return unused; }
        int main(int count, char **words) {
            pthread_t thread;
            char line[500];
            int mapped = 0;
            if (count > 1 && *words[1] == '/') mapped = access(words[1], R_OK) + 1;
            if (count > 1 && *words[1] == 't') mapped = pthread_create(&thread, NULL, idle, NULL);
            for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
                mapped += strstr(line, "/dev/aasm/trace") != NULL;
            printf("%d", mapped);
        }""",
    )
    box.host("gcc -o late late.c")
    assert box.ok(f"./late; ./late thread; ./late {box.outside}") == "011"
    assert str(box.outside) in targets(box, type="denial")
    assert box.ok("./late; true", flags=["--trace", "all"]) == "1"
