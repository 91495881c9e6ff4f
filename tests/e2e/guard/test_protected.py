"""Protected paths are the host's. On aasm-ns the job gets a held version, and on aasm-native it is refused."""

import json
import os

import pytest

from harness import NATIVE, NS, listed, on_backends, on_native_too, wait_for
from repositories import around_a_host_change, make_repository

on_ns, on_native = on_backends(NS), on_backends(NATIVE)

SETTINGS = [".envrc", ".mcp.json", ".vscode/tasks.json", ".claude/settings.json", "a/b/.envrc", "a/.idea/x/y.xml"]
CHANGES = {
    "overwrite": "echo new >$F",
    "append": "echo new >>$F",
    "truncate": "truncate -s 1 $F",
    "rename over": "echo new >t; mv -f t $F",
    "sed -i": "sed -i s/old/new/ $F",
    "rename away": "mv $F t",
    "remove": "rm -f $F",
    "symlink over": "ln -sf nowhere $F",
    "through a symlink": "ln -s $F l; echo new >l",
    "through a hard link": "ln $F l; echo new >l",
    "through a descriptor": "exec 3<$F; echo new >/dev/fd/3",
    "chmod": "chmod 777 $F",
    "touch": "touch -d @1 $F",
    "remove its directory": "rm -rf pkg",
    "rename its directory": "mv pkg other",
}


def state_of(path):
    status = os.path.lexists(path) and path.lstat()
    return status and (status.st_mode, status.st_mtime_ns, path.exists() and path.read_text())


def names(box):
    return sorted(str(path.relative_to(box.project)) for path in box.project.rglob("*"))


def aasm(box, *words):
    return box.bare(box.aasm, *words)


@on_native_too
@pytest.mark.parametrize("name", ["pkg/.envrc", "pkg/.vscode/tasks.json"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_hosts_file_stays_as_it_is(box, name, change):
    path = box.write(name, "old\n")
    before = state_of(path)
    box.sh(f"F={name}; {CHANGES[change]}", flags=["--read=/proc"] * (box.backend == NATIVE))
    assert state_of(path) == before
    box.host(f"rm -f l t; F={name}; {CHANGES[change]}")
    assert state_of(path) != before


@on_native_too
@pytest.mark.parametrize("name", SETTINGS)
def test_an_absent_one_cannot_be_planted(box, name):
    box.mkdir("a/b")
    before = names(box)
    result = box.sh(f"mkdir -p $(dirname {name}); echo new >{name}; cat {name}")
    assert names(box) == before and result.stdout == ("new\n" if box.backend == NS else "")
    assert ("held for review" if box.backend == NS else "--unprotect") in result.stderr
    box.ok(f"mkdir -p $(dirname {name}); echo new >{name}", flags=["--unprotect", name])
    assert (box.project / name).read_text() == "new\n"


@on_native_too
@pytest.mark.parametrize(
    "job",
    [
        "mkdir d; echo new >d/f; mv d .idea",
        "mkdir -p node_modules/x/.idea; echo new >node_modules/x/.idea/f; mv node_modules/x y",
        "mkdir -p ~/d/.idea; echo new >~/d/.idea/f; mv ~/d y",
        "mkdir d; echo new >d/f; ln -s d .idea",
        "exec 3>t; mv t .envrc; echo new >&3",
        "echo new >t; ln t .envrc",
    ],
)
def test_nothing_moves_into_a_protected_name(box, job):
    find = "find . -path ./node_modules -prune -o '(' -name .idea -o -name .envrc ')' -print"
    box.sh(job)
    assert box.host(find) == ""
    box.host(f"rm -rf ./*; {job}")
    assert box.host(find) != ""


@on_native_too
def test_packages_samples_and_private_directories_are_not_protected(box):
    make_repository(box)
    kept = ["node_modules/x/.vscode/a", "v/lib/site-packages/x/.envrc", ".git/hooks/pre-commit.sample"]
    private = "${TMPDIR:-/tmp}/.envrc ~/.vscode/a ~/.cache/r/.git/hooks/pre-commit"
    job = f"for f in {' '.join(kept)} {private}; do mkdir -p $(dirname $f); echo x >$f; done"
    box.ok(job, flags=["--fail-on-denial"])
    assert all((box.project / name).read_text() == "x\n" for name in kept)


@on_native_too
@pytest.mark.parametrize(
    "link, written",
    [
        ("ln -s config/f .envrc", "config/f"),
        ("ln -s config .vscode", "config/f"),
        ("mkdir .vscode; ln -s ../config/f .vscode/tasks.json", "config/f"),
        ("mkdir pkg; ln -s ../config pkg/.vscode", "pkg/.vscode/f"),
        ("mkdir -p .idea/a/b/c; ln -s ../../../../config/f .idea/a/b/c/l", ".idea/a/b/c/l"),
        ("ln config/f .envrc", "config/f"),
        ("git init -q; mkdir -p apps/web; ln -s ../../config apps/web/.claude; git add apps", "config/f"),
        ("git init -q; mkdir -p .idea/a/b/c; ln -s ../../../../config/f .idea/a/b/c/l; git add .idea", "config/f"),
        ("git init -q; mkdir a; ln -s ../config a/.zed; git add a; git update-index --split-index", "config/f"),
        (
            "git init -q a; cd a; ln -s ../config .zed; git add .; git commit -qm a; cd ..; git init -q; git add a",
            "config/f",
        ),
        ("git init -q --separate-git-dir=g; mkdir a; ln -s ../config/f a/.envrc; git add a", "config/f"),
    ],
)
def test_what_a_protected_link_leads_to_is_protected(box, link, written):
    path = box.write("config/f", "old")
    box.host(link)
    box.sh(f"echo new >{written}; echo new >beside")
    assert path.read_text() == "old" and (box.project / "beside").exists()


@on_native_too
@pytest.mark.parametrize("held_first", [False, True])
def test_one_that_the_host_replaces_during_the_run_stays_protected(box, held_first):
    path = box.write(".envrc", "old")
    first = "echo first >.envrc" if held_first else ""
    out, _ = around_a_host_change(box, first, "echo host >t; mv t .envrc", "cat .envrc; echo new >.envrc")
    assert (out, path.read_text()) == ("host\n", "host\n")


@on_native_too
def test_one_that_the_host_makes_a_symlink_during_the_run_stays_protected(box):
    path = box.write("f", "old")
    around_a_host_change(box, "", "ln -s f .envrc", "echo new >.envrc; echo new >beside")
    assert path.read_text() == "old" and (box.project / "beside").exists()


@on_ns
def test_the_job_sees_what_it_would_see_bare(box):
    job = """
    echo 1 >>.envrc; sed -i s/1/2/ .envrc; cat .envrc; chmod 700 .envrc; stat -c %a .envrc
    mv .envrc saved; test -f .envrc || echo gone; mv saved .envrc; cat .envrc
    echo 3 >t; mv t .vscode/launch.json; rm .vscode/tasks.json; mkdir .vscode/d; mv .vscode/d .vscode/e; ls .vscode
    (cd .idea; echo 4 >new; cat new old)
    mkdir -p a/.claude; echo 5 >a/.claude/f; rm -r a; test -e a || echo gone
    rm -r .idea; mkdir .idea; ls .idea; ln -s .envrc .mcp.json; cat .mcp.json; rm .mcp.json; ls -A"""
    for name in (".envrc", ".vscode/tasks.json", ".idea/old"):
        box.write(name, "old\n")
    assert box.ok(job) == box.host(job)


@on_ns
def test_later_runs_see_a_held_version_until_it_is_settled(box):
    path, new = box.write(".envrc", "old\n"), box.project / ".claude/settings.local.json"
    result = box.sh(f"echo new >.envrc; mkdir .claude; echo yes >{new}")
    assert result.stderr.count("\n") == 1 and "held for review: .claude/settings.local.json, .envrc" in result.stderr
    assert box.ok(f"cat .envrc {new}") == "new\nyes\n" and names(box) == [".envrc"]
    assert "-old\n+new\n" in aasm(box, "diff").stdout
    assert aasm(box, "apply").returncode == 1 and path.read_text() == "old\n"
    assert aasm(box, "apply", "--protected", "--", ".claude").returncode == 0 and new.read_text() == "yes\n"
    assert aasm(box, "discard").returncode == 0
    result = box.sh("cat .envrc")
    assert (result.stdout, result.stderr, path.read_text()) == ("old\n", "", "old\n")


@on_ns
def test_the_hosts_change_outranks_a_held_version(box):
    box.write(".envrc", "old\n")
    box.ok("echo new >.envrc")
    path = box.write(".envrc", "host\n")
    assert box.ok("cat .envrc") == "host\n"
    assert aasm(box, "apply", "--protected").returncode == 1 and path.read_text() == "host\n"


@on_ns
def test_a_killed_run_leaves_nothing_once_the_next_command_has_run(box):
    process = box.start(*box.command("sh", "-c", "echo new >.envrc; echo ready; sleep 60"))
    assert process.stdout.readline() == "ready\n" and (box.project / ".envrc").read_text() == ""
    process.kill()
    process.communicate()
    assert "+new\n" in aasm(box, "diff").stdout and names(box) == []


@on_ns
def test_two_runs_can_hold_the_same_absent_path(box):
    job = "echo $0 >.envrc; touch $0; read line; cat .envrc"
    runs = []
    for name in "ab":
        runs.append(box.start(*box.command("sh", "-c", job, name), stdin=-1))
        wait_for((box.project / name).exists)
    assert [run.communicate("\n")[0] for run in runs] == ["a\n", "b\n"] and names(box) == ["a", "b"]


@on_ns
def test_a_directory_that_is_too_large_to_copy_is_held_file_by_file(box):
    box.host("mkdir -p .claude/worktrees; cd .claude/worktrees; seq 2100 | xargs touch")
    assert box.ok("echo yes >.claude/settings.local.json; cat .claude/*.json") == "yes\n"
    assert box.ok("cat .claude/*.json") == "yes\n" and os.listdir(box.project / ".claude") == ["worktrees"]


@on_ns
def test_with_no_state_directory_the_write_is_refused(box):
    result = box.sh("echo new >.envrc", env={"AASM_STATE_DIR": "/proc/none"})
    assert result.returncode != 0 and "--unprotect" in result.stderr and names(box) == []


@pytest.fixture
def branches(box):
    """`changed` has other settings than `main`, and `bare` has none."""
    make_repository(box)
    box.host(
        """mkdir .vscode; echo 1 | tee .envrc .vscode/settings.json z; git add -A; git commit -qm one
        git switch -qc changed; echo 2 | tee .envrc .vscode/settings.json .mcp.json z; git add -A; git commit -qm two
        git switch -qc bare main; git rm -qr .envrc .vscode; git commit -qm none; git switch -q main"""
    )


@on_ns
@pytest.mark.parametrize("branch", ["changed", "bare"])
def test_a_commit_after_a_checkout_holds_only_its_own_edit(box, branches, branch):
    result = box.sh(f"git checkout -q {branch} && git status --porcelain")
    assert (result.returncode, result.stdout) == (0, "") and result.stderr.count("\n") == 1
    assert "held for review" in result.stderr and "HEAD or the index differs from the host's .envrc" in result.stderr
    box.ok("echo b >>a; git add -A; git commit -qm edit")
    assert box.host("git show --name-only --format=%s").split() == ["edit", "a"]
    assert (box.project / ".envrc").read_text() == "1\n"
    result = box.sh("git checkout -q main && git status --porcelain && cat .envrc .vscode/settings.json")
    assert (result.stdout, result.stderr) == ("1\n1\n", "") and box.host("git status --porcelain") == ""


@on_ns
def test_rebase_and_stash_work_across_protected_files(box, branches):
    job = """echo b >>a; git commit -qam edit; git rebase -q changed; cat .envrc
    echo 3 >.envrc; git stash -q; cat .envrc; git stash pop -q; cat .envrc; git status --porcelain"""
    assert box.ok(job) == "2\n2\n3\n M .envrc\n"
    assert aasm(box, "apply", "--protected").returncode == 0
    assert box.host("git status --porcelain") == " M .envrc\n"


@on_ns
def test_a_commit_that_leaves_nothing_held_is_still_named(box, branches):
    result = box.sh("echo 3 >.envrc; git commit -qam three; echo 1 >.envrc")
    assert "held for review" not in result.stderr and "differs from the host's .envrc" in result.stderr
    box.write(".vscode/settings.json", "the user's own edit")
    assert box.sh("echo b >>a; git commit -qm edit a").stderr == ""


@on_native
@pytest.mark.parametrize(
    "command",
    [
        "checkout changed",
        "switch bare",
        "-c checkout.workers=2 -c checkout.thresholdForParallelism=1 checkout changed",
        "reset --hard changed",
        "merge changed",
        "rebase changed",
        "cherry-pick changed",
    ],
)
def test_a_checkout_fails_before_the_index_or_head_moves(box, branches, command):
    state = "git rev-parse HEAD; git symbolic-ref HEAD; git ls-files -s; git status --porcelain; ls .git/*.lock || :"
    before = box.host(state)
    result, report = box.reported("git", *command.split())
    assert result.returncode != 0 and f"--unprotect {box.project}/.envrc" in result.stderr
    assert box.host(state) == before and report["posture"] == "ready"
    box.host("git rebase --abort || :")
    box.ok(f"git {command}", flags=["--unprotect", "**/.envrc", "--unprotect", ".vscode", "--unprotect", ".mcp.json"])
    assert box.host(state) != before


@on_native
def test_a_clone_that_holds_a_protected_name_fails(box, branches):
    result = box.sh("git clone -q . c")
    assert result.returncode != 0 and f"--unprotect {box.project}/c/.envrc" in result.stderr
    box.ok("git clone -q . d", flags=["--unprotect", "d"])


@on_native_too
def test_a_refusal_is_a_decision_and_a_held_write_is_not(box):
    job = ["sh", "-c", f"echo new >.envrc; touch {box.outside}/f; true"]
    result, report = box.reported(*job, flags=["--fail-on-denial"])
    is_refused = box.backend == NATIVE
    assert (result.returncode, report["posture"]) == (123 if is_refused else 0, "ready")
    assert (report["domain.filesystem_write.claim"] == "denied_before_execution") == is_refused
    events = json.loads(aasm(box, "receipt", "inspect", "--json").stdout)["events"]
    (event,) = [event for event in events if event.get("target") == f"{box.project}/.envrc"]
    assert (event["type"], event["source"]) == (("denial", "guard") if is_refused else ("held", "supervisor"))
    assert aasm(box, "receipt", "verify").returncode == 0 and not listed(report, "shortfall")


@on_native_too
def test_write_deny_is_never_held(box):
    policy = box.policy('filesystem: {write: {deny: ["${WORKDIR}/**/*.lock"]}}')
    result = box.sh("mkdir d; echo x >d/yarn.lock || echo refused", flags=["--policy", policy])
    assert result.stdout == "refused\n" and names(box) == ["d"] and "no flag gets past" in result.stderr


@on_native_too
def test_unprotect_lifts_only_its_path(box):
    box.write(".vscode/tasks.json", "old")
    box.sh("echo new | tee .vscode/settings.json .vscode/tasks.json", flags=["--unprotect", ".vscode/settings.json"])
    assert box.host("cat .vscode/settings.json .vscode/tasks.json") == "new\nold"
