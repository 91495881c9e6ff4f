"""The adapter over the real Sandlock."""

import os
import signal
import subprocess

import pytest

from harness import SANDLOCK, SECRET, child_named, processes_with, wait_for
from lab import web

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.parametrize("backend", [SANDLOCK], indirect=True)]


def test_the_report_has_its_version_and_provenance(box, sandlock):
    report = box.reported("true")[1]
    assert f"sandlock {report['backend_version']}\n" == box.host(f"{sandlock} --version")
    assert (report["backend_id"], report["backend_source"]) == (SANDLOCK, str(sandlock))


def test_nothing_of_the_programs_is_on_its_command_line(box):
    command = box.command("sh", "-c", "echo $API_TOKEN; read line", flags=["--env=API_TOKEN"])
    secret = box.env["API_TOKEN"] = f"dummy-{box.base.name}"
    run = box.start(*command, stdin=subprocess.PIPE)
    assert run.stdout.readline() == f"{secret}\n" and not processes_with(secret)
    words = open(f"/proc/{child_named(run.pid, 'sandlock')}/cmdline").read().split("\0")
    assert f"--fs-write={box.project}" in words and "read line" not in str(words)


@pytest.mark.parametrize("how", ["variable", "path", "link"])
def test_a_copy_that_a_run_could_have_written_is_never_executed(box, sandlock, how):
    planted = box.write("bin/sandlock", f"#!/bin/sh\n: >{box.outside}/ran\n", 0o755)
    (box.project / "link").symlink_to(sandlock)
    env = {"AA_SANDLOCK_BIN": {"variable": str(planted), "link": str(box.project / "link")}.get(how)}
    env["PATH"] = f"bin:{planted.parent}:/usr/bin:/bin"
    assert (
        "could have replaced it" in box.refusal(env=env)
        and "could have replaced it" in box.bare(box.aasm, "doctor", env=env).stdout
    )
    assert not (box.outside / "ran").exists()
    assert box.ok("echo ran", env={"AA_SANDLOCK_BIN": None, "PATH": f"{env['PATH']}:{sandlock.parent}"}) == "ran\n"


def test_an_untested_version_is_experimental_and_another_program_is_refused(box, sandlock):
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo sandlock 7.0.0 || exec {sandlock} "$@"\n'
    env = {"AA_SANDLOCK_BIN": str(box.write(box.outside / "sandlock", script, 0o755))}
    assert "sandlock: experimental" in box.bare(box.aasm, "doctor", env=env).stdout
    assert "does not answer --version" in box.refusal(env={"AA_SANDLOCK_BIN": "/bin/true"})


@pytest.mark.parametrize(
    "flag, words",
    [("--credential=API_TOKEN@svc.test", "credentials.brokered"), ("--publish=8123", "network.publish")],
)
def test_what_it_cannot_express_is_refused_at_planning(box, flag, words):
    assert box.cannot([SANDLOCK], words, flag)


def test_the_workspace_profile_needs_a_waiver(box):
    box.flags = ["--isolation-backend", SANDLOCK]
    refusal = box.refusal()
    assert "which Sandlock holds" in refusal and "--allow-degraded filesystem_write" in refusal
    script = f"echo x >file; echo x >{box.outside}/file"
    result, report = box.reported("sh", "-c", script, flags=["--allow-degraded=filesystem_write"])
    assert "degraded: filesystem.write.protect" in result.stderr
    assert (report["posture"], report["domain.filesystem_write.state"]) == ("degraded", "degraded")
    assert (box.project / "file").exists() and not (box.outside / "file").exists()


def test_a_denial_in_a_writable_grant_needs_a_waiver_of_its_own(box):
    box.write(".env", SECRET)
    assert "--allow-degraded filesystem_read" in box.refusal("--deny=.env", "--allow-degraded=filesystem_write")
    result = box.sh("echo started", flags=["--deny=.env", "--allow-degraded=filesystem_read"])
    assert result.stdout == "started\n" and "degraded: filesystem.read.deny" in result.stderr


def test_a_wildcard_and_a_name_that_does_not_resolve_both_start(box, lab):
    server = lab.serve(web)
    box.ok(f"curl -fsS svc.test:{server.port}", flags=["--allow-host=*.test", "--allow-host=absent.invalid"])
    assert server.connections == 1


def test_the_sandbox_ends_if_sandlock_is_killed(box):
    word = f"marker-{box.base.name}"
    run = box.start(*box.command("sh", "-c", f"setsid sh -c 'echo; sleep 60; : {word}' & sleep 60"))
    run.stdout.readline()
    os.kill(child_named(run.pid, "sandlock"), signal.SIGKILL)
    assert run.wait(20) == 137
    wait_for(lambda: not processes_with(word))
