"""A run that is killed, refused or short of disk space is never taken for one that passed."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from harness import AS_ROOT, REFUSED, UID, on_native_too, succeeded, wait_for
from records import latest, log_of, logged, receipt, store, verify


def start(box, script="", flags=(), **options):
    command = box.command("sh", "-c", f"{script}\necho ready; read line", flags=flags)
    process = box.start(*command, stdin=subprocess.PIPE, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def kill(process):
    process.kill()
    process.communicate()


def explained(box, **options):
    return succeeded(box.bare(box.aasm, "explain", **options))


@on_native_too
def test_a_killed_run_is_the_latest_has_its_events_and_passes_no_gate(box, lab):
    private, report, summary = box.write(box.outside / "private", ""), box.base / "report", box.base / "summary"
    flags = ["--allow-host=svc.test", "--report", report, "--summary", summary]
    box.ok("true", flags=flags)
    assert verify(box)[0] == 0 and report.exists() and summary.exists()
    began = time.time() * 1000
    process = start(box, f"curl -s http://other.test; unshare -U true; cat {private}", flags=flags)
    wait_for(lambda: str(private) in explained(box))
    assert (verify(box)[0], verify(box)[1]["progress"]) == (1, "running") and "still running" in explained(box)
    kill(process)
    wait_for(lambda: verify(box)[1]["progress"] == "unobserved")
    result = box.bare(box.aasm, "receipt", "verify")
    assert result.returncode == 1 and "did not finish" in result.stdout and "trustworthy: false" in result.stdout
    assert verify(box, "--allow-unfinished")[0] == 0 and not report.exists() and not summary.exists()
    execution = json.loads(latest(box).read_text())["body"]["execution"]
    assert (execution["exit_code"], execution["termination"]) == (None, {"kind": "unobserved"})
    assert all(words in explained(box) for words in ("other.test", "refused unshare", f"--read {private}"))
    times = [event["ts_ms"] for event in logged(box)]
    assert began - 1 <= times[0] and times == sorted(times) and times[-1] <= time.time() * 1000


@pytest.mark.parametrize("damage", [b'{"type":"den', b"\0" * 4096, b'{"type":"denial","target":"\xc3'])
def test_a_torn_line_loses_only_itself(box, damage):
    process = start(box, "unshare -U true")
    wait_for(lambda: logged(box, type="denial", source="seccomp"))
    kill(process)
    whole = box.bare(box.aasm, "receipt", "inspect", "--jq", ".events").stdout
    with log_of(latest(box)).open("ab") as log:
        log.write(damage)
    assert "unshare" in whole and succeeded(box.bare(box.aasm, "receipt", "inspect", "--jq", ".events")) == whole


def test_the_sealed_start_of_an_unfinished_log_cannot_change(box):
    kill(start(box))
    assert verify(box, "--allow-unfinished")[1]["event_log"] == "unsealed"
    log_of(latest(box)).write_text(log_of(latest(box)).read_text().replace('"control"', '"other"', 1))
    assert verify(box, "--allow-unfinished")[0] == 1


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--read", "/absent"], "was refused (--read /absent"),
        (["--isolation-backend=absent"], "error in its command line"),
        (["--misspelt"], "error in its command line"),
        (["--isolation=none"], "had no boundary"),
    ],
)
def test_a_launch_with_no_run_is_not_taken_for_the_run_before(box, flags, words):
    box.ok("true", flags=["--summary", box.base / "summary"])
    earlier = receipt(box)["body"]["run_id"]
    box.plan()
    assert verify(box)[0] == 0
    box.run("true", flags=["--summary", box.base / "summary", *flags], profile="--isolation=none" not in flags)
    for command in (["receipt", "verify"], ["receipt", "inspect"], ["explain"]):
        result = box.bare(box.aasm, *command)
        assert (result.returncode, result.stdout) == (1, "") and words in result.stderr
    assert verify(box, earlier)[0] == 0
    assert not any(earlier in path.read_text() for path in box.base.glob("summary"))


@pytest.mark.parametrize("mistake", ["--misspelt", "--misspelt value", "--trace=some", "--misspelt exec", "exec --x"])
def test_options_after_a_mistake_still_say_what_is_out_of_date(box, mistake):
    report = box.base / "report"
    box.ok("true", flags=["--report", report])
    words = [*mistake.split(), "--report", report, "--workdir", box.project, *["exec"] * ("exec" not in mistake)]
    assert box.bare(box.aasm, "run", *words, "true", cwd=box.outside).returncode == 2
    assert not report.exists() and verify(box)[0] == 1


@pytest.mark.parametrize("before", ["--x exec true", "--x true", "exec --x true", "--x codex exec", "--x exec --"])
def test_a_programs_own_report_option_removes_nothing(box, before):
    theirs = box.write("theirs", "")
    assert box.bare(box.aasm, "run", *before.split(), "--report", theirs).returncode == 2 and theirs.exists()


@pytest.mark.skipif(not AS_ROOT, reason="it makes a symlink of root's")
@pytest.mark.parametrize("owner, stays", [(0, False), (UID, True)])
def test_an_earlier_report_is_removed_through_no_symlink_that_a_job_could_have_left(box, owner, stays):
    report, link = box.write(box.outside / "report", ""), box.project / "link"
    link.symlink_to(box.outside)
    os.lchown(link, owner, -1)
    assert box.run("true", flags=["--report", link / "report", "--misspelt"]).returncode == 2
    assert report.exists() == stays


def test_an_empty_run_id_names_no_run(box):
    box.ok("true")
    status, verdict = verify(box, "", cwd=box.outside)
    assert status == 1 and "is empty" in verdict["error"]


def test_the_latest_run_is_the_projects(box):
    box.host("git init -q; mkdir sub")
    box.sh("exit 3", cwd=box.project / "sub")
    other, never = box.mkdir(box.home / "other"), box.mkdir(box.home / "never")
    box.sh("exit 4", cwd=other)
    for directory, status in ((box.project, 3), (box.project / "sub", 3), (other, 4)):
        assert verify(box, f"--require=.body.execution.exit_code == {status}", cwd=directory)[0] == 0
    assert "has had no run" in verify(box, cwd=never)[1]["error"]
    result = box.bare(box.aasm, "explain", cwd=never)
    assert "exited 4" in succeeded(result) and str(other) in result.stderr


def test_a_run_that_ends_does_not_hide_a_later_one_that_was_killed(box):
    first = start(box)
    box.ok("true")
    assert verify(box)[0] == 0
    kill(start(box))
    first.communicate("\n")
    assert verify(box)[1]["progress"] == "unobserved"


def test_a_run_is_named_by_its_end_and_is_not_pruned_before_it(box):
    process = start(box, "sleep 1")
    assert "kept 1" in succeeded(box.bare(box.aasm, "receipt", "prune", "--keep=0"))
    process.communicate("\n")
    body = receipt(box)["body"]
    assert body["execution"]["started_at_unix_secs"] < body["recorded_at_unix_secs"]
    assert [path.name.partition("-")[0] for path in store(box).iterdir()] == [str(body["recorded_at_unix_secs"])] * 2


@pytest.mark.parametrize("locked", [".aasm/execution-receipts", ".aasm/latest/*"])
def test_a_run_that_cannot_be_recorded_beside_earlier_ones_is_refused(box, locked):
    box.ok("true")
    box.host(f"chmod a-w ~/{locked}")
    assert "AASM_STATE_DIR" in box.refusal() and verify(box)[0] == 1
    box.host(f"chmod u+w ~/{locked}")
    box.ok("true")


def test_with_no_state_directory_there_is_only_a_warning(box):
    result = box.sh("exit 7", env={"AASM_STATE_DIR": "/absent/state"})
    assert result.returncode == 7 and "has no receipt" in result.stderr


def on_a_small_disk(box, script, *argv):
    disk = box.mkdir(box.base / "disk")
    mount = f"mount -t tmpfs -o size=256k{f',uid={UID}' if AS_ROOT else ''},mode=700 none {disk}"
    return box.with_private_mounts(mount, ["sh", "-c", f"D={disk} A={box.aasm}; {script}", "sh", *argv])


def test_a_full_disk_refuses_the_launch(box):
    script = 'export AASM_STATE_DIR=$D; "$@"; cat /dev/zero >$D/full; "$@"; echo $?; $A receipt verify; ls -A $D/exec*'
    result = on_a_small_disk(box, script, *box.command("echo", "started"))
    started, status, *files = result.stdout.split()
    assert (started, int(status), len(files)) == ("started", REFUSED, 2)
    assert "make room" in result.stderr and "was refused" in result.stderr


def test_a_disk_that_fills_leaves_an_unfinished_receipt_and_the_status(box):
    script = 'export AASM_STATE_DIR=$D/state; "$@"; echo $?; $A receipt verify --jq .progress'
    fill = f"cat /dev/zero >{box.base}/disk/full; exit 7"
    result = on_a_small_disk(box, script, *box.command("sh", "-c", fill, flags=["--write", box.base / "disk"]))
    assert result.stdout.split() == ["7", "unobserved"] and "no finished receipt" in result.stderr


@pytest.mark.parametrize("option", ["--report", "--summary"])
@pytest.mark.parametrize("status, expected", [(0, 122), (3, 3)])
def test_a_file_that_cannot_be_written_after_the_run_gives_122(box, option, status, expected):
    box.mkdir("out")
    result = box.sh(f"rmdir out; exit {status}", flags=[option, "out/file"])
    assert result.returncode == expected and "out/file" in result.stderr


@pytest.mark.static
@pytest.mark.parametrize("seconds", [0, 0.3])
def test_the_finished_files_and_their_directory_are_synced_and_not_before_the_start(box, needs, seconds):
    needs("strace")
    trace = box.outside / "trace"
    command = box.command("/bin/sleep", seconds)
    succeeded(box.bare("strace", "-yo", trace, "--trace=fsync,rename", "--signal=none", *command))
    after = trace.read_text().rpartition("rename(")[2]
    synced = set(re.findall(r"fsync\(\d+<([^>]*)>", after))
    assert synced >= {str(latest(box)), str(log_of(latest(box))), str(store(box))}
    assert "fsync" not in trace.read_text().partition("rename(")[0]


def test_a_sidecars_decisions_are_said_to_be_unknown(box, lab):
    flags = [*box.start_proxy("network: {allowlist: [svc.test]}"), "--summary", box.base / "summary"]
    assert box.ok("curl -so /dev/null -w '%{http_code}' http://other.test", flags=flags) == "403"
    assert "denials: unknown" in (box.base / "summary").read_text() and "unknown" in explained(box)


def test_a_terminated_run_is_finished(box):
    process = start(box)
    process.send_signal(signal.SIGTERM)
    process.wait()
    process.communicate()
    assert verify(box)[0] == 0 and logged(box)[-1]["detail"] == "died of signal 15"


@on_native_too
@pytest.mark.parametrize("option", ["--report", "--summary", "--events"])
@pytest.mark.parametrize(
    "route", ["echo forged >>out/f", "echo forged >g; mv g out/f", "mkdir d; echo forged >d/f; mv out o; mv d out"]
)
def test_a_job_cannot_write_the_file_of_an_option_before_aasm_is_killed(box, option, route):
    def forges(*flags):
        box.host("rm -rf out o d; mkdir out")
        command = box.command("sh", "-c", f"{route}; echo; read line", flags=["--write=.", *flags], profile=False)
        process = box.start(*command, stdin=-1)
        process.stdout.readline()
        process.kill()
        process.communicate()
        return "forged" in box.bare("cat", "out/f").stdout

    box.flags += ["--policy", box.policy("filesystem: {}")]
    assert not forges(f"{option}=out/f") and forges()


@on_native_too
@pytest.mark.parametrize(
    "before, option",
    [
        ("ln -s x f", "--report=f"),
        ("mkfifo f", "--summary=f"),
        ("ln -s $PWD/f ../link", "--events=../link"),
        ("exec 3>>f", "--events=/dev/fd/3"),
    ],
)
def test_the_file_is_guarded_however_it_is_named(box, before, option):
    command = box.command("sh", "-c", "echo forged >>f && echo wrote; echo ran", flags=[option])
    assert box.bare("sh", "-c", f'{before}; exec "$@"', "sh", *command).stdout == "ran\n"
    assert "forged" not in (box.project / "f").read_text()


def test_the_job_can_write_its_own_output_that_an_option_names(box):
    command = box.command("sh", "-c", "echo own >>/dev/stdout; echo x >/dev/null", flags=["--events=/dev/stdout"])
    succeeded(box.bare("sh", "-c", '"$@" >>log', "sh", *command))
    assert "own" in (box.project / "log").read_text().split()


def test_the_refusal_names_the_option(box):
    said = box.sh("echo x >r", flags=["--report=r"]).stderr
    assert "aasm writes the file of --report there; give that option another path\n" in said
    assert (box.project / "r").read_text().startswith("schema=")
