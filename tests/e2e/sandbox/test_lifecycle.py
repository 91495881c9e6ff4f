"""Exit statuses, signals, and what is left when a run ends."""

import contextlib
import errno
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import REFUSED, child_named, on_every_backend, on_native_too, processes_with, status_of, succeeded
from harness import wait_for


def start_ready(box, script, **options):
    process = box.start(*box.command("sh", "-c", script), **options)
    assert process.stdout.readline() == "ready\n"
    return process


def children_of(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def init_of(process):
    return str(child_named(process.pid, "aasm-launch"))


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@pytest.mark.parametrize(
    "script, status",
    [("exit 7", 7), ("kill $$", 143), ("kill -KILL $$", 137), ("kill -INT $$", 130), ("exit 125", 125), ("true", 0)],
)
def test_the_status_is_the_programs(box, script, status):
    result = box.sh(script)
    assert (result.returncode, result.stderr) == (status, "")


def test_not_found_and_not_executable(box):
    tool = box.write(box.outside / "tool", "#!/bin/sh\n", 0o755)
    assert box.run("no-such-program").returncode == 127
    assert box.run(box.write("data", "")).returncode == 126
    hidden = box.run(tool)
    assert hidden.returncode == 127 and f"--read {tool}" in hidden.stderr
    assert box.run(tool, flags=["--read", tool]).returncode == 0
    flags = ["--policy", box.policy("syscalls: {allow: [read]}")]
    assert box.run("no-such-program", flags=flags).returncode == 127


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "WINCH"])
def test_a_signal_to_the_runner_reaches_the_program(box, name):
    process = start_ready(box, f"trap 'echo trapped; exit 0' {name}; echo ready; sleep 60 & wait")
    process.send_signal(getattr(signal, f"SIG{name}"))
    assert (process.communicate()[0], process.returncode) == ("trapped\n", 0)


def signalled(box, command, script, send):
    """The output and the status of a job that gets a signal while its `sleep` runs."""
    process = box.start(*command("bash", "-c", script), stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
    assert process.stdout.readline() == "ready\n"
    send(process)
    return process.stdout.read(), process.wait()


@on_every_backend
@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_to_the_runners_process_group_reaches_the_programs(box, name):
    number = getattr(signal, f"SIG{name}")
    trap = "" if name == "INT" else f"trap : {name}; "
    script = f"{trap}sh -c 'echo ready; exec sleep 50'; echo went on after $?"
    outside, inside = (
        signalled(box, command, script, lambda process: os.killpg(process.pid, number))
        for command in (lambda *argv: argv, box.command)
    )
    assert inside == outside == (("", -number) if name == "INT" else (f"went on after {128 + number}\n", 0))


@on_native_too
def test_a_signal_to_the_runner_alone_spares_the_programs_children(box):
    """Also after the same signal has come to the whole group."""
    child = "trap 'echo child' USR1; echo ready; while :; do sleep 0.01; done"
    box.write("job", f"""trap 'echo parent' USR1\nsh -c "{child}" 2>/dev/null &\nwhile :; do wait; done""")
    process = box.start(*box.command("sh", "job"), preexec_fn=os.setpgrp)
    assert process.stdout.readline() == "ready\n"
    for send, expected in [(os.kill, ["parent"]), (os.killpg, ["child", "parent"])] * 3:
        send(process.pid, signal.SIGUSR1)
        assert sorted(process.stdout.readline().strip() for _ in expected) == expected
    process.terminate()
    assert process.stdout.read() == ""


def test_signals_reach_the_group_if_its_leader_is_outside_our_pid_namespace(box, needs):
    """There getpgrp gives 0."""
    needs("bwrap")
    outer = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--die-with-parent", "--proc", "/proc"]
    job = "trap : USR1; for _ in 1 2; do sh -c 'echo ready; exec sleep 10'; echo $?; done"
    command = [*outer, "env", "--default-signal", *box.command("sh", "-c", job)]
    process = box.start("env", "--ignore-signal=USR1", *command, preexec_fn=os.setpgrp)
    for _ in range(2):
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGUSR1)
        assert process.stdout.readline() == f"{128 + signal.SIGUSR1}\n"


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_signals_are_forwarded_whatever_becomes_of_the_witness(box, fate):
    process = start_ready(box, "trap 'exit 3' TERM; echo ready; sleep 60 & wait")
    os.kill(child_named(process.pid, "aasm-signals"), fate)
    process.terminate()
    assert process.wait(20) == 3


def test_gdb_stops_at_a_breakpoint_in_the_supervisor(box, needs):
    needs("gdb")
    script = ["-ex", "break supervisor_stop", "-ex", "run", "-ex", "continue"]
    no_leak_check = {"ASAN_OPTIONS": "detect_leaks=0"}  # LeakSanitizer does not work under ptrace
    result = box.bare("gdb", "-q", "-batch", *script, "--args", *box.command("sleep", "0.4"), env=no_leak_check)
    assert "Breakpoint 1, " in result.stdout and "exited normally" in result.stdout, result


def test_signals_start_out_as_they_do_outside(box):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status"
    ignoring = ["env", "--ignore-signal=HUP"]
    assert succeeded(box.bare(*ignoring, *box.command("sh", "-c", script))) == succeeded(
        box.bare(*ignoring, "sh", "-c", script)
    )
    assert box.bare("env", "--ignore-signal=CHLD", *box.command("sh", "-c", "exit 7")).returncode == 7


@on_native_too
def test_stop_and_continue_with_no_terminal(box):
    process = start_ready(box, "echo ready; read line; echo $line", stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
    program = children_of(init_of(process))[0]
    process.send_signal(signal.SIGTSTP)
    wait_for(lambda: state_of(process.pid) == state_of(program) == "T")
    process.send_signal(signal.SIGCONT)
    assert process.communicate("resumed\n")[0] == "resumed\n"


def orphaned_launchers():
    """Other tests' launchers come and go meanwhile, but have their parents."""
    found = set()
    for pid in processes_with("aasm-launch"):
        with contextlib.suppress(OSError):
            if not status_of(status_of(pid)["PPid"])["Name"].startswith(("aasm", "sandlock")):
                found.add(pid)
    return found


@on_every_backend
def test_sigkill_at_any_moment_leaves_nothing(box):
    word = f"marker-{box.base.name}"
    command = box.command("sh", "-c", f"setsid sh -c 'sleep 60; : {word}' & sleep 60; : {word}")
    before = orphaned_launchers()
    for delay in [step / 4 for step in range(48)] + list(range(12, 51, 2)):
        process = box.start(*command)
        time.sleep(delay / 1000)
        process.kill()
        process.communicate(timeout=20)
        wait_for(lambda: not processes_with(word))
    wait_for(lambda: orphaned_launchers() <= before)


@on_native_too
def test_a_daemon_ends_with_the_run(box):
    word = f"marker-{box.base.name}"
    process = start_ready(
        box, f"setsid sh -c 'trap \"\" TERM HUP; echo ready; sleep 60; : {word}' & read line", stdin=subprocess.PIPE
    )
    init = init_of(process)
    assert len(processes_with(word)) >= 3
    process.communicate("\n")
    assert process.returncode == 0 and not processes_with(word) and not Path("/proc", init).exists()


@on_every_backend
def test_orphans_are_reaped(box):
    script = """for i in 1 2 3; do sh -c 'true & echo $!' >>pids; done
                for pid in $(cat pids); do while [ -e /proc/$pid ]; do sleep 0.01; done; done; echo reaped"""
    assert box.ok(script) == "reaped\n"


def test_the_run_outlives_the_thread_that_started_it(box):
    started = []
    thread = threading.Thread(
        target=lambda: started.append(start_ready(box, "echo ready; read line; echo $line", stdin=-1))
    )
    thread.start()
    thread.join()
    wait_for(lambda: not Path(f"/proc/self/task/{thread.native_id}").exists())
    assert started[0].communicate("alive\n")[0] == "alive\n"


@on_every_backend
def test_a_pipe_ends_when_the_program_closes_it(box):
    process = start_ready(box, "echo ready; exec >&-; read line", stdin=subprocess.PIPE)
    assert process.stdout.read() == "" and process.poll() is None


@on_every_backend
def test_closed_standard_descriptors(box):
    succeeded(
        box.bare(
            "sh",
            "-c",
            'exec "$@" <&- >&- 2>&-',
            "sh",
            *box.command("sh", "-c", "readlink /proc/$$/fd/[012] | cat >fds"),
        )
    )
    assert (box.project / "fds").read_text().split() == ["/dev/null"] * 3


def test_a_directory_descriptor_refuses(box):
    fd = os.open(box.outside, os.O_RDONLY)
    assert "directory" in box.refusal("--keep-fd", fd, pass_fds=[fd])
    assert "directory" in box.refusal(stdin=fd)
    assert "not open" in box.refusal("--keep-fd", 99)
    os.close(fd)


@pytest.mark.parametrize("limit", range(4, 16))
def test_too_few_descriptors_refuse_or_run_whole(box, limit):
    result = box.bare(
        "prlimit", f"--nofile={limit}", *box.command("cat", box.key), env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert result.stdout == "" and result.returncode in (1, REFUSED, 127)


def test_a_deleted_working_directory_refuses(box):
    result = box.bare("sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; exec "$@"', "sh", *box.command("true"))
    assert result.returncode == REFUSED and "deleted" in result.stderr


@on_native_too
@pytest.mark.parametrize(
    "address", ["'server.sock'", "os.getenv('TMPDIR', '/tmp') + '/server.sock'", "'\\0abstract'", "('127.0.0.1', 0)"]
)
def test_processes_inside_talk_over_sockets(box, address):
    box.write(
        "talk.py",
        f"""
import os, socket
family = socket.AF_UNIX if isinstance({address}, str) else socket.AF_INET
server = socket.create_server({address}, family=family)
if not os.fork():
    client = socket.socket(family)
    client.connect(server.getsockname())
    client.send(b"hello")
else:
    print(server.accept()[0].recv(5).decode())
""",
    )
    assert box.ok("/usr/bin/python3 talk.py") == "hello\n"


def test_a_program_installs_its_own_filter(box):
    assert box.attempt("own_filter").returncode == errno.EDOM


def test_strace_and_gdb_work_on_their_own_child(box, needs):
    needs("strace", "gdb")
    box.write("app.c", "int answer = 42;\nint main(void) { return 0; }\n")
    assert "exited with 0" in box.ok("cc -g -o app app.c; strace -f ./app 2>&1")
    assert "$1 = 42" in box.ok("gdb -q -batch -ex 'break main' -ex run -ex 'print answer' ./app")


@pytest.mark.parametrize(
    "program", [["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], ["unshare", "-U", "true"]]
)
def test_a_program_that_wants_namespaces_is_told_the_cause(box, needs, program):
    needs(program[0])
    result = box.run(*program)
    assert result.returncode != 0 and "cannot create namespaces inside aasm" in result.stderr
    assert box.bare(*program).returncode == 0
