"""What the mediator has judged is what it acts on, whatever the program's other threads do."""

import os
import signal
import subprocess

import pytest

from harness import child_named, on_native_too, processes_with, succeeded, wait_for
from mediation import in_both_modes

NAMES = ["locked", "hidden"]


def state(directory):
    status = (directory / "file").stat()
    return os.listdir(directory), (directory / "file").read_text(), status.st_ino, status.st_mode, status.st_ctime_ns


def lay_out(box, top):
    for name in ["simple", *NAMES]:
        box.write(top / name / "file", name)
    return {name: state(top / name) for name in NAMES}


def changed(top, before):
    return {name for name in NAMES if state(top / name) != before[name]}


@pytest.mark.slow_in_guest
@in_both_modes
def test_swapped_links_paths_and_descriptors_reach_nothing_protected(box, mode):
    program = box.prefix / "helpers/race_calls"
    policy = box.policy("filesystem: {write: {deny: ['${WORKDIR}/locked', '${WORKDIR}/hidden']}}")
    flags = ["--read", program, "--policy", policy, *(["--deny", "**/hidden/*"] if mode == "reads" else [])]
    before = lay_out(box, box.project)
    reached = box.ok(f"exec {program} 600 ${{TMPDIR:-/tmp}}", flags=flags).split()
    assert reached == ["plain"] or (mode, reached) == ("writes", ["plain", "hidden"])
    assert changed(box.project, before) == set() and (box.project / "simple/file").stat().st_mode & 0o777 == 0o604
    bare = set()
    for attempt in range(20):
        top, scratch = box.base / f"bare-{attempt}", box.mkdir(box.base / f"scratch-{attempt}")
        before = lay_out(box, top)
        bare |= set(succeeded(box.bare(program, 2000, scratch, cwd=top)).split())
        bare |= {f"changed {name}" for name in changed(top, before)}
        if len(bare) == 5:
            break
    assert bare == {"plain", "hidden", "tree", "changed locked", "changed hidden"}


@in_both_modes
def test_killing_the_mediator_ends_the_run_and_writes_nothing(box):
    """The mediator is stopped first, so that it dies with calls waiting."""
    word = f"waiting-in-{box.base.name}"
    script = "echo >before; echo ready; read line; (echo >.envrc) & (mkdir made) & echo calling; echo >after; sleep 60"
    run = box.start(*box.command("sh", "-c", script, word), stdin=subprocess.PIPE)
    assert run.stdout.readline() == "ready\n"
    mediator = child_named(run.pid, "aasm-launch")
    os.kill(mediator, signal.SIGSTOP)
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "calling\n"
    os.kill(mediator, signal.SIGKILL)
    assert run.wait(timeout=30) != 0
    wait_for(lambda: not processes_with(word))
    assert os.listdir(box.project) == ["before"]


@on_native_too
@pytest.mark.parametrize("second_in", ["project", "project/part", "other"])
def test_runs_take_turns_only_where_their_grants_overlap(box, second_in):
    """A run keeps its turn while one of git's files is open for writing."""
    box.host("git init -q")
    directory = box.mkdir(box.home / second_in)
    script = "exec 3>>.git/config; echo '[user] name = first' >&3; echo open; read line"
    first = box.start(*box.command("sh", "-c", script), stdin=subprocess.PIPE)
    assert first.stdout.readline() == "open\n"
    flags = ["--workdir", directory]
    second = box.start(*box.command("sh", "-c", "echo started; exec mkdir made", flags=flags), cwd=directory)
    assert second.stdout.readline() == "started\n"
    if second_in == "other":
        assert second.wait(timeout=30) == 0
    else:
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(timeout=0.5)
        assert not (directory / "made").exists()
        third = box.start(*box.command("sh", "-c", "echo started; exec mkdir other"))
        assert third.stdout.readline() == "started\n"
        third.terminate()
        assert third.wait(timeout=20) != 0
    first.communicate("\n", timeout=30)
    assert (first.returncode, second.wait(timeout=30)) == (0, 0)
    assert (directory / "made").is_dir() and box.host("git config user.name") == "first\n"


@on_native_too
def test_an_index_does_not_outlive_the_size_of_hash_that_it_was_checked_for(box):
    box.host("git init -q; echo >file; git add file")
    box.ok("echo '[user] name = same size' >>.git/config")
    assert (box.project / ".git/index").exists()
    box.ok("echo '[extensions] objectformat = sha256' >>.git/config")
    assert not (box.project / ".git/index").exists()
