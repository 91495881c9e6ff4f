"""What a transaction applies, keeps and discards, and what it says of that."""

import hashlib
import json
import os
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest

from harness import NATIVE, REFUSED, REPOSITORY, SANDLOCK, SECRET, child_named, on_backends, succeeded, wait_for
from random_changes import snapshot
from stages import NOT_APPLIED, OVERLAYS, on_stages

CHANGE = "echo new >added; echo more >>edited; rm gone"


def block(stderr):
    prefix = "workspace_tx."
    return dict(line[len(prefix) :].split("=", 1) for line in stderr.splitlines() if line.startswith(prefix))


def aasm(box, *arguments):
    return succeeded(box.bare(box.aasm, *arguments))


def fill(box):
    box.write("edited", "old\n")
    box.write("gone", "gone\n")
    return snapshot(box.project)


def contents(box):
    return {name: entry[1].decode() for name, entry in snapshot(box.project).items() if entry[0][0] == "-"}


def leftovers(box):
    return [*box.home.glob(".aasm/stages/*"), *box.home.glob(".aasm/changes/*/log")]


def start(box, stage, script, *flags):
    """The program has run `script`, and exits 0 when its input ends."""
    command = stage.command("sh", "-ec", f"{script}; pwd; cat", flags=flags or ["--workspace-tx"])
    process = box.start(*command, stdin=subprocess.PIPE)
    process.place = Path(process.stdout.readline().strip())
    assert process.place.name, process.stderr.read()
    return process


def finish(process):
    stderr = process.communicate()[1]
    return process.returncode, block(stderr)


@on_stages()
def test_nothing_shows_until_the_program_exits_0(box, stage):
    first = fill(box)
    process = start(box, stage, CHANGE)
    assert snapshot(box.project) == first
    assert (process.place == box.project) != stage.is_elsewhere
    assert finish(process)[0] == 0
    assert contents(box) == {"added": "new\n", "edited": "old\nmore\n"}
    assert not leftovers(box) and process.place.exists() != stage.is_elsewhere
    assert "+more" in aasm(box, "diff")
    aasm(box, "undo")
    assert snapshot(box.project) == first


@on_stages("overlay-ns", "elsewhere-native")
@pytest.mark.parametrize(
    "end, flags, status",
    [("exit 3", [], 3), ("kill -9 $$", [], 137), ("echo >.env || true", ["--fail-on-denial", "--deny", ".env"], 123)],
)
def test_any_other_end_discards(box, stage, end, flags, status):
    first = fill(box)
    result = stage.sh(f"{CHANGE}; {end}", *flags)
    assert (result.returncode, block(result.stderr)["committed"]) == (status, "false"), result.stderr
    assert snapshot(box.project) == first and not leftovers(box)
    assert aasm(box, "apply") == "Nothing is held.\n"


@on_stages("overlay-ns", "elsewhere-native")
@pytest.mark.parametrize("status", [0, 3])
def test_review_keeps_everything(box, stage, status):
    first = fill(box)
    result = stage.sh(f"{CHANGE}; exit {status}", "--review", "--quiet")
    assert result.returncode == status and "aasm apply" in result.stderr
    assert snapshot(box.project) == first and "+more" in aasm(box, "diff")
    aasm(box, "discard", "--", "gone")
    aasm(box, "apply")
    assert contents(box) == {"added": "new\n", "edited": "old\nmore\n", "gone": "gone\n"}


@pytest.mark.parametrize("key, flag, applied", [("commit", [], True), ("review", ["--workspace-tx"], False)])
def test_the_policy_key(box, key, flag, applied):
    policy = box.policy(f"filesystem:\n  transaction: {key}\n")
    result = box.sh("touch made", flags=["--policy", policy, *flag])
    assert (result.returncode, block(result.stderr).get("committed")) == (0, "true" if applied else None)
    assert (box.project / "made").exists() == applied


@on_stages("overlay-ns", "copy-native", "elsewhere-native")
def test_a_path_that_the_host_changed_stops_it_all(box, stage):
    fill(box)
    process = start(box, stage, CHANGE)
    box.write("edited", "the user's\n")
    status, said = finish(process)
    assert (status, said["refusal"]) == (NOT_APPLIED, "base_drift")
    assert contents(box) == {"edited": "the user's\n", "gone": "gone\n"}
    aasm(box, "apply", "--skip-conflicts")
    assert contents(box) == {"edited": "the user's\n", "added": "new\n"}


@on_stages("overlay-ns", "copy-ns")
def test_so_does_one_that_changed_between_the_programs_read_and_its_write(box, stage):
    fill(box)
    command = stage.command("sh", "-c", 'old=$(cat edited); echo; cat; echo "$old" more >edited')
    process = box.start(*command, stdin=subprocess.PIPE)
    process.stdout.readline()
    wait_for(lambda: box.write("edited", "the user's\n").stat().st_ctime_ns > latest_time(box))
    assert finish(process)[0] == NOT_APPLIED
    assert contents(box)["edited"] == "the user's\n"


def latest_time(box):
    return max(path.stat().st_ctime_ns for path in box.home.glob(".aasm/execution-receipts/*"))


@on_stages(*OVERLAYS)
def test_several_run_at_once(box, stage):
    box.host("git init -q; echo 0 >shared; git add .; git commit -qm first")
    scripts = ["echo 1 >shared", "echo 2 >shared; touch two", "mkdir d; touch d/three; git status -s >/dev/null"]
    running = [start(box, stage, script) for script in scripts]
    box.write("users", "")
    ends = [finish(process) for process in running]
    assert [status for status, _ in ends] == [0, NOT_APPLIED, 0]
    assert box.host("cat shared; git status -s") == "1\n M shared\n?? d/\n?? users\n"
    assert "+2" in aasm(box, "diff", ends[1][1]["id"])


@pytest.mark.parametrize("order", [1, -1])
def test_two_cannot_each_make_half_of_a_git_directory(box, stage, order):
    halves = ["mkdir -p d/objects d/refs; echo 'ref: refs/heads/x' >d/HEAD", "mkdir -p d/hooks; echo >d/hooks/update"]
    running = [start(box, stage, script) for script in halves[::order]]
    assert [finish(process)[0] for process in running] == [0, NOT_APPLIED]
    assert "unchecked git directory" in box.bare(box.aasm, "apply").stderr and len(contents(box)) == 1


@pytest.mark.parametrize("script", ["echo >conf/prod/key", "rm -r conf", "touch conf/PROD", "ln -s conf new"])
def test_a_selector_needs_approval(box, stage, script):
    box.write("conf/prod/key", "key")
    selectors = ["--workspace-tx-protect=conf/prod", "--workspace-tx-protect=new/key"]
    succeeded(stage.sh("touch beside", *selectors))
    first = snapshot(box.project)
    result = stage.sh(f"touch other; {script}", *selectors)
    assert (result.returncode, block(result.stderr)["refusal"]) == (NOT_APPLIED, "protected_path_not_approved")
    assert box.bare(box.aasm, "apply").returncode == 1 and snapshot(box.project) == first
    aasm(box, "apply", "--protected")
    second = snapshot(box.project)
    aasm(box, "undo")
    succeeded(stage.sh(f"touch other; {script}", *selectors, "--workspace-tx-approve"))
    assert snapshot(box.project) == second != first


def test_approval_does_not_cover_what_the_guard_holds(box, stage):
    box.host("git init -q")
    first = snapshot(box.project)
    result = stage.sh("touch made; echo run >.envrc; echo run >.git/hooks/pre-commit", "--workspace-tx-approve")
    assert (result.returncode, block(result.stderr)["refusal"]) == (NOT_APPLIED, "protected_path_not_approved")
    assert snapshot(box.project) == first
    aasm(box, "apply", "--protected")
    assert set(snapshot(box.project)) - set(first) == {"made", ".envrc", ".git/hooks/pre-commit"}


def test_a_discarded_run_leaves_earlier_held_versions_as_they_were(box, stage):
    box.ok("echo earlier >.envrc")
    assert stage.sh("cat .envrc; echo later >.envrc; echo >.mcp.json; exit 1").stdout == "earlier\n"
    shown = aasm(box, "diff")
    assert "+earlier" in shown and "later" not in shown and ".mcp.json" not in shown
    succeeded(stage.sh("cat .envrc >copy"))
    assert contents(box) == {"copy": "earlier\n"}
    assert stage.sh("echo later >.envrc").returncode == NOT_APPLIED
    aasm(box, "apply", "--protected")
    assert contents(box)[".envrc"] == "later\n"


@on_stages("overlay-native", "copy-native", "elsewhere-native")
def test_the_guard_holds_in_the_stage(box, stage):
    box.host("git init -q")
    box.write("deep/key.pem", SECRET)
    box.write(".env", SECRET)
    box.host("ln .env alias")
    first = snapshot(box.project)
    attempts = ["cat deep/key.pem", "cat .env", "mv alias b && cat b", "echo >.envrc", "echo >.git/hooks/pre-push"]
    attempts += ["git config core.pager sh", "rm .git/config", f"echo >{box.project}/.envrc"]
    script = "".join(f"if ({attempt}); then echo 'did: {attempt}'; fi; " for attempt in attempts)
    result = stage.sh(script + "touch control", "--deny", ".env", "--deny", f"{box.home}/**/*.pem")
    assert succeeded(result) == ""
    assert snapshot(box.project, lambda name: name in ("control", "alias", "b", ".env")).items() <= first.items()
    assert (box.project / "control").exists()


@on_stages("overlay-ns", "overlay-native", "elsewhere-native")
def test_the_project_itself_is_out_of_reach(box, stage):
    inner = box.write(box.outside / "inner/file", "old\n").parent
    script = f"""echo new >{inner}/file || true; echo new >/dev/stdin || true; chmod 600 /dev/stdin || true
        mv {inner} {inner}2 || true; touch {box.outside}/control; exit 1"""
    with open(inner / "file") as given:
        stage.sh(script, "--write", box.outside, cwd=inner, stdin=given)
    assert snapshot(inner) == {"file": ("-rw-r--r--", b"old\n", ["file"])}
    assert (box.outside / "control").exists()


@on_stages("overlay-ns", "copy-native", "elsewhere-native")
def test_an_excluded_path_is_absent_and_stays_as_it_is(box, stage):
    for name in ("build/cache/kept", "build/old", ".env"):
        box.write(name, "host")
    flags = [f"--workspace-tx-exclude={path}" for path in ("build/cache", "build/cache/kept", "new", ".env")]
    script = "find . -mindepth 1; mkdir build/cache new; touch build/cache/a new/b; rm -r build; touch made"
    shown = succeeded(stage.sh(script, *flags, "--deny", ".env", "--read", "build/cache"))
    assert shown == "./build\n./build/old\n"
    assert contents(box) == {"build/cache/kept": "host", ".env": "host", "made": ""}


@pytest.mark.parametrize("flag", ["--workspace-tx-protect", "--workspace-tx-exclude"])
def test_a_selector_that_could_match_nothing_is_refused(box, flag):
    box.host("mkdir real; ln -s real link")
    for text in ("/etc", "./a", "a/", "a//b", "../a", "a/../b", ".", "*.c", "a?", "[a]", "a\\b", " a", "a ", "link/a"):
        assert f"{flag} {text}: " in box.refusal("--workspace-tx", flag, text)
    assert "add --workspace-tx" in box.refusal(flag, "a")
    assert not (box.home / ".aasm/stages").exists()


def test_what_cannot_be_staged_is_refused(box):
    assert "holds a whole home" in box.refusal("--workspace-tx", "--workdir", box.home, profile=False, env={
        "AA_POLICY": str(box.policy("filesystem:\n  baseline: system\n"))})
    assert "overlaps the state" in box.refusal("--workspace-tx", env={"AASM_STATE_DIR": str(box.project / "state")})
    assert "filesystem.transaction" in box.refusal("--workspace-tx", "--isolation", "none")


@on_backends(SANDLOCK)
def test_a_backend_with_no_mediator_refuses_whatever_is_waived(box):
    assert "only the file mediator" in box.refusal("--workspace-tx", "--allow-degraded", "workspace_transaction")
    assert not (box.home / ".aasm/stages").exists()


def test_a_run_inside_a_run_refuses(box):
    inner = box.command("touch", "made", flags=["--workspace-tx", "--unprotect=/", "--isolation-backend", NATIVE])
    result = box.run(*inner, flags=["--read", box.prefix, "--read", "/proc"])
    assert result.returncode == REFUSED and "filesystem.transaction" in result.stderr
    assert not snapshot(box.project)


@on_stages("overlay-ns", "elsewhere-native")
@pytest.mark.parametrize("flag", ["--workspace-tx", "--review"])
def test_a_killed_run_leaves_only_what_was_to_be_reviewed(box, stage, flag):
    first = fill(box)
    process = start(box, stage, CHANGE, flag)
    process.kill()
    wait_for(lambda: not leftovers(box))
    assert snapshot(box.project) == first and process.place.exists() != stage.is_elsewhere
    aasm(box, "apply")
    assert ("added" in contents(box)) == (flag == "--review")


@on_stages("overlay-ns", "elsewhere-native")
def test_the_next_run_removes_a_stage_that_nobody_could(box, stage):
    first = fill(box)
    process = start(box, stage, CHANGE)
    os.kill(child_named(process.pid, "aasm-commit"), signal.SIGKILL)
    wait_for(lambda: not child_named(process.pid, "aasm-commit"))
    box.ok("true")
    assert leftovers(box), "a run that is going on keeps its stage"
    process.kill()
    process.communicate()
    box.ok("true")
    assert not leftovers(box) and snapshot(box.project) == first and process.place.exists() != stage.is_elsewhere


def test_a_project_that_was_moved_loses_nothing(box, stage):
    process = start(box, stage, "echo work >made")
    box.project.rename(box.home / "moved")
    status, said = finish(process)
    assert (status, said["refusal"]) == (NOT_APPLIED, "not_closed")
    assert [path.read_text() for path in box.home.glob(".aasm/unlisted-*/made")] == ["work\n"]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_the_receipt_and_the_report(box, stage):
    fill(box)
    box.write("untouched", "")
    script = f"{CHANGE}; mkdir d; ln -s ../added d/l; touch d.x"
    result = stage.sh(script, "--report", "report", "--json", "--workspace-tx-protect", "x")

    def file(content):
        return f"f{sha256(content)}"

    def tree(**entries):
        return "sha256:" + sha256("".join(f"{name}\0{kind}\0" for name, kind in sorted(entries.items())).encode())

    listed = [["added", name] for name in ("added", "d", "d.x", "d/l")] + [["deleted", "gone"], ["modified", "edited"]]
    report = json.loads((box.project / "report").read_text())
    receipt = json.loads(Path(report["receipt"]).read_text())
    jsonschema.validate(receipt, json.loads((REPOSITORY / "docs/schemas/receipt.schema.json").read_text()))
    workspace = receipt["body"]["workspace"]
    uncovered = ",".join(word["value"] for word in workspace.pop("not_transactional"))
    assert workspace == {
        "committed": True,
        "base_digest": tree(edited=file(b"old\n"), gone=file(b"gone\n")),
        "result_digest": tree(
            added=file(b"new\n"), edited=file(b"old\nmore\n"), d="d", **{"d/l": "s../added", "d.x": file(b"")}
        ),
        "diff_digest": "sha256:" + sha256(json.dumps(listed, separators=(",", ":")).encode()),
        "refusal_kind": None,
        "added_count": 4,
        "modified_count": 1,
        "deleted_count": 1,
        "surface_excluded_count": 0,
        "protected_selector_count": 1,
        "approval_presented": False,
    }
    said = block(result.stderr)
    assert said == {key: str(value).lower() for key, value in report["workspace_tx"].items()}
    assert (f"sha256:{said['base_digest']}", said["not_transactional"]) == (workspace["base_digest"], uncovered)
    assert "Transaction: committed" in aasm(box, "receipt", "inspect")
    assert "defects: none" in aasm(box, "receipt", "verify")


def test_a_dry_run_stages_nothing(box):
    plan = box.plan("--review")
    assert (plan["domain.workspace_transaction.requested"], plan["workspace_tx.committed"]) == ("stated", "false")
    assert plan["domain.workspace_transaction.requested_detail"].endswith(f"review:{box.project}")
    assert any("not the network, other grants" in text for text in plan.values())
    assert not (box.home / ".aasm").exists()


@on_stages("overlay-ns")
@pytest.mark.parametrize("how", ["aasm stop", "SIGTERM"])
def test_a_stopped_program_that_exits_0_has_its_changes_held(box, stage, how):
    first = fill(box)
    process = start(box, stage, f"trap 'exit 0' TERM; {CHANGE}; pwd; sleep 60 & wait")
    aasm(box, "stop") if how == "aasm stop" else process.terminate()
    status, keys = finish(process)
    assert (status, keys["refusal"], snapshot(box.project)) == (NOT_APPLIED, "apply_interrupted", first)
    aasm(box, "apply")
    assert "added" in contents(box)
