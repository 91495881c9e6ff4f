"""--events, and the bounds of the event log."""

import json
import os
import pty
import socket
import subprocess

import pytest

from harness import UID, on_native_too, succeeded
from records import latest, log_of, logged, receipt

# Refused writes of protected files, each with a long name of its own.
FLOOD = """
import os
for index in range({count}):
    try:
        os.open(f"{{'d' * 200}}/" * 15 + f"{{index}}.pem", os.O_CREAT | os.O_WRONLY)
    except OSError:
        pass
"""


def flood(box, count, flags=(), **options):
    box.host(f"mkdir -p {('d' * 200 + '/') * 15}")
    command = box.python_command(FLOOD.format(count=count) + "os.system('unshare -U true 2>&-')\nprint('done')")
    return box.command(*command, flags=["--deny", "**/*.pem", "--quiet", *flags], **options)


@on_native_too
def test_a_pipe_gets_a_decision_while_the_job_runs_and_in_the_end_the_whole_log(box):
    ours, theirs = os.pipe()
    command = box.command("sh", "-c", "unshare -U true; read line", flags=["--events", f"/dev/fd/{theirs}"])
    process = box.start(*command, stdin=subprocess.PIPE, pass_fds=[theirs])
    os.close(theirs)
    with open(ours) as stream:
        text = ""
        while "refused unshare" not in text:
            text += stream.readline() or pytest.fail(text)
        assert process.poll() is None
        process.communicate("\n")
        assert text + stream.read() == log_of(latest(box)).read_text()
    assert [event["seq"] for event in logged(box)] == list(range(1, len(logged(box)) + 1))


def test_a_file_is_appended_to_and_a_socket_and_a_fifo_work(box):
    path, logs = box.outside / "events", ""
    for _ in range(2):
        box.ok("true", flags=["--events", path])
        logs += log_of(latest(box)).read_text()
    assert path.read_text() == logs
    ours, theirs = socket.socketpair()
    with ours, theirs:
        box.run("true", flags=["--events=/dev/stdout"], stdout=theirs)
        assert ours.recv(1 << 20).decode() == log_of(latest(box)).read_text()
    box.host(f"mkfifo {path}.fifo")
    process = box.start(*box.command("sh", "-c", "echo; read line", flags=["--events", f"{path}.fifo"]), stdin=-1)
    process.stdout.readline()
    reader = box.start("cat", f"{path}.fifo")
    first = reader.stdout.readline()
    process.communicate("\n")
    assert first + reader.stdout.read() == log_of(latest(box)).read_text()


@pytest.mark.parametrize("reader", ["stalled", "gone"])
def test_a_reader_never_stalls_the_job_and_what_it_misses_is_counted(box, reader):
    ours, theirs = os.pipe()
    with open(ours) as stream:
        if reader == "gone":
            stream.close()
        result = box.bare(*flood(box, 100, ["--events", f"/dev/fd/{theirs}"]), pass_fds=[theirs])
        os.close(theirs)
        taken = 0 if stream.closed else stream.read().count("\n")
    (lost,) = logged(box, type="lost", source="stream")
    assert succeeded(result) == "done\n" and f"missed {lost['count']} lines" in result.stderr
    assert taken + lost["count"] == lost["seq"] and len(logged(box, type="denial", source="guard")) == 100


def test_a_terminal_that_is_not_read_does_not_stall_the_job(box):
    master, slave = pty.openpty()
    os.fchown(slave, UID, -1)
    result = box.bare(*flood(box, 100, ["--events", f"/dev/fd/{slave}"]), pass_fds=[slave])
    assert succeeded(result) == "done\n" and "missed" in result.stderr
    assert os.get_blocking(slave) and os.read(master, 10) == b'{"schema":'
    os.close(master)
    os.close(slave)


@on_native_too
def test_the_spellings_of_a_path_are_one_denial_with_the_sum_of_their_counts(box):
    private, summary = box.write(box.outside / "private", ""), box.base / "summary"
    (box.project / "link").symlink_to(private)
    box.sh(f"for i in 1 2 3; do cat {private} link {box.outside}/./private; done", flags=["--summary", summary])
    denials = json.loads(succeeded(box.bare(box.aasm, "receipt", "inspect", "--json")))["events"]
    denials = [event for event in denials if event["type"] == "denial"]
    assert [event["count"] for event in denials if event.get("target") == str(private)] == [9]
    assert f"denials: {len(denials)}\n" in summary.read_text()


def test_a_flood_is_bounded_displaces_no_other_decision_and_trips_the_gate(box):
    summary = box.base / "summary"
    assert box.bare(*flood(box, 3000, ["--fail-on-denial", "--trace=all", "--summary", summary])).returncode == 123
    assert f"further refusals: {3000 - 1024}\n" in summary.read_text()
    listed = len(logged(box, type="denial", source="guard"))
    lost = [event["count"] for event in logged(box, type="lost") if "refused paths" in event["detail"]]
    assert listed + sum(lost) == 3000 and len(lost) and logged(box, type="denial", source="seccomp")
    assert log_of(latest(box)).stat().st_size < 16 << 20 and receipt(box)


def test_repeats_take_few_lines_and_add_up(box):
    box.sh("for i in 1 2 3 4 5 6; do for j in 1 2 3 4 5; do unshare -U true; done; sleep 0.1; done")
    lines = [event for event in map(json.loads, log_of(latest(box)).open()) if event.get("source") == "seccomp"]
    assert sum(event["count"] for event in lines) == 30 and 2 <= len(lines) <= 6
    shown = box.bare(box.aasm, "receipt", "inspect", "--re-evaluate", '--jq=.events[] | select(.source == "seccomp")')
    assert json.loads(succeeded(shown))["count"] == 30 and "30 times" in shown.stdout


@pytest.mark.parametrize("path, words", [("/dev/fd/9", "not open"), ("absent/events", "No such"), ("link", "symlink")])
def test_a_place_that_cannot_take_them_refuses_the_launch(box, path, words):
    (box.project / "link").symlink_to(box.outside / "target")
    assert words in box.refusal("--events", path) and not (box.outside / "target").exists()
