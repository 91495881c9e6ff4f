"""aasm diff, apply and discard. helpers/hold fills the store, as a backend would."""

import json
import os
import shlex
import shutil

import pexpect
import pytest

from harness import AS_ROOT, UID, succeeded

BEFORE = r"""
mkdir -p d/gone/deep d/to-file; cd d
seq 30 >edited; echo a >deleted; echo a >mode; echo a >both; echo a >to-link; echo a >to-dir; ln -s a link
ln -s a from-link; printf 'a\0b' >binary; printf '\0' >binary-gone; : >empty-gone; printf a >no-newline
echo a >gone/deep/file; echo a >to-file/file; seq 5 >emptied; (printf '\0'; seq 3000) >large-binary
"""
JOB = r"""
sed -i 's/^2$/two/; s/^25$/x/' edited; rm -r deleted binary-gone empty-gone gone to-* link from-link
chmod +x mode both; echo b >both; ln -s b to-link; ln -s b link; echo b >from-link; printf 'a\0c' >binary
echo b >to-file; mkdir to-dir; echo b >to-dir/file; printf b >no-newline; : >emptied; : >empty-new
printf '\0\1' >binary-new; echo more >>large-binary; mkdir -p new/deep; echo b >new/deep/file
echo b >'a space'; echo b >"$(printf 'odd\377\t"\nname')"; printf 'crlf\r\n\377\n' >bytes
"""
LISTING = r"cd %s; find . -printf '%%p %%y %%m %%l\n' -type f -exec cksum {} \; | sort"


def hold(box, run_id, *steps, **options):
    return box.bare(box.prefix / "helpers/hold", run_id, *steps, **options)


def write(box, run_id, path, text):
    succeeded(hold(box, run_id, "file", path, "sh", f'echo {text} >"$VIEW"'))


def in_view(box, run_id, path, script, kind="open"):
    return hold(box, run_id, kind, path, "sh", f'set -e; cd "$VIEW"\n{script}')


def aasm(box, *arguments, **options):
    return box.bare(box.aasm, *arguments, **options)


def held(box, *arguments):
    changes = json.loads(succeeded(aasm(box, "diff", "--json", *arguments)))["changes"]
    return [(change["path"], change["run_id"], change["conflict"]) for change in changes]


def failure(result):
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def on_terminal(box, *arguments, **env):
    command = [*box.as_user(), str(box.aasm), *arguments]
    env = box.env | {"PAGER": ""} | env
    return pexpect.run(shlex.join(command), cwd=box.project, env=env).replace(b"\r\n", b"\n")


def stores(box):
    return list((box.home / ".aasm/held").glob("*"))


@pytest.fixture
def every_kind(box):
    """Holds a change of each kind, and gives the listing of the tree that they lead to."""
    box.host(BEFORE)
    box.host(f"cp -a d {box.outside}/d; cd {box.outside}/d\n{JOB}")
    succeeded(in_view(box, "run", "d", JOB))
    return box.host(LISTING % f"{box.outside}/d")


def test_git_apply_takes_the_patch(box, every_kind):
    box.host(f"{box.aasm} diff | git apply")
    assert box.host(LISTING % "d") == every_kind
    assert held(box) == [] and stores(box) == []


def test_apply_gives_the_tree_that_the_job_left(box, every_kind):
    assert "Applied d/edited\n" in succeeded(aasm(box, "apply", "--protected"))
    assert box.host(LISTING % "d") == every_kind and stores(box) == []


def test_a_later_run_sees_the_tree_that_the_job_left(box, every_kind):
    assert succeeded(in_view(box, "later", "d", LISTING % ".")) == every_kind


def test_a_terminal_shows_what_git_would(box, every_kind):
    ours = on_terminal(box, "diff", NO_COLOR="1").decode()
    box.host(f"git init -q; git add d; git commit -qm a; {box.aasm} apply --protected; git add d")
    gits = box.host("git diff --cached --no-renames | sed 's/\\r/\\\\x0d/; s/\\xff/\\\\xff/'", env={"LANG": "C"})
    shown = "".join(line for line in ours.splitlines(True) if not line.startswith("#"))
    assert sorted(shown.split("diff --git ")) == sorted(gits.split("diff --git "))


def test_names_and_contents_stay_text_on_a_terminal(box):
    script = r"""printf '\033]0;title\007\342\200\256\r\tend\n' >"$(printf 'n\033[2J\342\200\256')" """
    succeeded(in_view(box, "run", "d", script, "dir"))
    assert rb"+\x1b]0;title\x07\xe2\x80\xae\x0d" + b"\tend\n" in on_terminal(box, "diff", NO_COLOR="1")
    assert b"\x1b[32m+" in on_terminal(box, "diff") and "\x1b[32m" not in aasm(box, "diff").stdout
    for command in (["diff"], ["diff", "--stat"], ["diff", "--jq", ".changes[] | .path, .patch"], ["discard"]):
        shown = on_terminal(box, *command, NO_COLOR="1")
        assert b"[2J" in shown and shown.isascii() and not set(shown) & set(b"\x1b\x07\r")


def test_what_git_does_not_record_is_said(box):
    box.write("d/file", "a\n")
    succeeded(in_view(box, "run", "d", "chmod 666 file; mkdir empty"))
    assert succeeded(aasm(box, "diff")) == "# d/empty: new directory\n# d/file: mode 0644 becomes 0666\n"


def test_stat_groups_files_by_the_run_that_last_changed_them(box):
    succeeded(in_view(box, "first", "d", "echo a >one; echo a >two", "dir"))
    succeeded(in_view(box, "second", "d", "echo b >>two"))
    assert succeeded(aasm(box, "diff", "--stat")).splitlines() == [
        "Run first:",
        " d/one | 1 +",
        "Run second:",
        " d/two | 2 ++",
        " 2 files changed, 3 insertions(+), 0 deletions(-)",
    ]


def test_apply_needs_protected(box):
    write(box, "run", ".envrc", "job")
    assert "add --protected" in failure(aasm(box, "apply"))
    assert not (box.project / ".envrc").exists()
    assert succeeded(aasm(box, "apply", "--protected", "--jq", ".applied[].path")) == ".envrc\n"
    assert (box.project / ".envrc").read_text() == "job\n"


def test_a_conflict_is_named_and_nothing_is_applied(box):
    write(box, "run", "a", "job")
    write(box, "other", "b", "job")
    box.write("b", "host\n")
    assert "# b: conflict: the host has changed it" in succeeded(aasm(box, "diff"))
    assert "conflict: b: " in failure(aasm(box, "apply", "--protected"))
    assert box.host("ls; cat b") == "b\nhost\n"
    succeeded(aasm(box, "apply", "--protected", "--", "a"))
    assert held(box) == [("b", "other", "host_changed")]
    assert succeeded(aasm(box, "discard")) == "Discarded b\n"
    assert box.host("cat a b") == "job\nhost\n" and stores(box) == []


def test_apply_follows_no_link(box):
    box.mkdir("sub")
    write(box, "run", "sub/rc", "job")
    box.host(f"rmdir sub; ln -s {box.outside} sub")
    assert "its directory is gone" in failure(aasm(box, "apply", "--protected"))
    assert list(box.outside.iterdir()) == []
    box.host("rm sub; mkdir sub")
    assert succeeded(aasm(box, "apply", "--protected")) == "Applied sub/rc\n"


def test_a_removed_directory_in_which_the_host_made_a_file_is_a_conflict(box):
    box.write("d/old", "a")
    succeeded(hold(box, "run", "remove", "d"))
    box.write("d/new", "a")
    assert held(box) == [("d", "run", "not_empty"), ("d/old", "run", None)]


def test_a_version_that_a_concurrent_run_never_saw_is_kept(box):
    box.write("rc", "host\n")
    inner = f"""{box.prefix}/helpers/hold early open rc sh 'echo early >"$VIEW"'"""
    succeeded(hold(box, "late", "open", "rc", "sh", f'echo late >"$VIEW"; {inner}'))
    assert held(box) == [("rc", "early", "superseded"), ("rc", "late", None)]
    assert succeeded(hold(box, "next", "open", "rc", "sh", 'cat "$VIEW"')) == "late\n"
    succeeded(aasm(box, "apply", "early", "--protected"))
    assert box.host("cat rc") == "early\n" and held(box) == [("rc", "late", "host_changed")]


def test_commands_work_during_a_run(box):
    succeeded(in_view(box, "first", "d", "echo a >file", "dir"))
    steps = ["open", "d", "sh", f'test -d d && {box.aasm} apply --protected && echo b >"$VIEW/file"']
    succeeded(hold(box, "live", *steps))
    assert box.host("cat d/file") == "a\n" and held(box) == [("d/file", "live", None)]


def test_many_runs_at_once_lose_nothing(box):
    helper = box.prefix / "helpers/hold"
    script = 'for n in 1 2 3 4 5; do %s run$0-$n open d sh "echo >\\$VIEW/$0-$n" remove absent || exit; done' % helper
    box.host(f"mkdir d; seq 6 | xargs -P6 -n1 sh -c {shlex.quote(script)}")
    assert len(held(box)) == 30 and box.host("find .") == ".\n./d\n"


def test_a_killed_runs_writes_are_held_and_its_placeholder_is_removed(box):
    assert hold(box, "run", "file", ".envrc", "sh", 'echo job >"$VIEW"', "die").returncode == -9
    assert (box.project / ".envrc").exists()
    assert "+job\n" in succeeded(aasm(box, "diff"))
    assert not (box.project / ".envrc").exists()


def test_selection_by_run_and_path(box):
    box.host("git init -q; mkdir sub")
    succeeded(in_view(box, "abc-1", "sub/d", "echo a >one; echo a >two", "dir"))
    succeeded(in_view(box, "abd-2", "sub/d", "echo a >three; ln -s one link"))
    assert "more than one run" in failure(aasm(box, "discard", "ab"))
    assert "starts with x" in failure(aasm(box, "discard", "x"))
    assert f"nothing is held at {box.project}/one" in failure(aasm(box, "discard", "--", "sub", "one"))
    assert succeeded(aasm(box, "discard", "abc")) == "Discarded sub/d/one\nDiscarded sub/d/two\n"
    succeeded(aasm(box, "apply", "--protected", "--", "d/link", cwd=box.project / "sub"))
    assert box.host("ls sub/d") == "link\n" and held(box) == [("sub/d/three", "abd-2", None)]


def test_a_new_directory_goes_with_its_last_file(box):
    succeeded(in_view(box, "run", "d", "echo a >file", "dir"))
    succeeded(aasm(box, "discard", "--", "d/file"))
    assert stores(box) == []


@pytest.mark.parametrize("arguments", [["a", "b"], [""], ["--", ""], ["--stat"], ["--jq", "("]])
def test_a_usage_error_discards_nothing(box, arguments):
    write(box, "run", "rc", "job")
    assert aasm(box, "discard", *arguments).returncode == 2
    assert held(box) == [("rc", "run", None)]


def test_with_nothing_held_the_commands_succeed_and_create_nothing(box):
    outputs = [succeeded(aasm(box, command)) for command in ("diff", "apply", "discard")]
    assert outputs == ["", "Nothing is held.\n", "Nothing is held.\n"] and not (box.home / ".aasm").exists()


def test_a_view_with_fifos_links_and_closed_modes_is_held(box):
    script = f"mkfifo fifo; ln -s {box.key} link; mkdir shut; echo a >shut/file; echo a >id; chmod 6755 id"
    succeeded(in_view(box, "run", "d", f"{script}; chmod 0 shut/file shut .", "dir"))
    shown = succeeded(aasm(box, "diff", "--jq", r'.changes[] | "\(.path) \(.after.kind) \(.after.mode)"'))
    assert shown.splitlines() == [
        "d directory 0000",
        "d/id file 0755",
        "d/link symlink 0777",
        "d/shut directory 0000",
        "d/shut/file file 0000",
    ]
    assert succeeded(hold(box, "later", "open", "d")) == ""
    succeeded(aasm(box, "apply", "--protected"))
    assert box.host("chmod -R u+rwX d; cat d/shut/file") == "a\n" and stores(box) == []


@pytest.mark.parametrize("script", ["truncate -s 1T big", "mkdir -p $(printf 'a/%.0s' $(seq 99))", "touch $(seq 2001)"])
def test_a_view_past_the_limits_is_kept_until_it_is_discarded(box, script):
    assert "is not held, and stays in" in failure(in_view(box, "run", "d", f"echo a >file; {script}", "dir"))
    result = aasm(box, "diff", "--jq", ".unheld[].copy")
    assert "what a job wrote to d could not be held" in result.stderr
    assert box.host(f"cat {succeeded(result).strip()}/file; ls") == "a\n"
    succeeded(aasm(box, "discard"))
    assert stores(box) == []


def test_damage_is_named_and_never_applied(box):
    write(box, "run", "rc", "job")
    (store,) = stores(box)
    next((store / "objects").iterdir()).write_text("bad\n")
    assert "the saved content of" in failure(aasm(box, "apply", "--protected"))
    os.truncate(store / "changes", 20)
    assert f"{store}/changes: it is damaged" in failure(aasm(box, "diff"))
    assert box.host("ls") == ""


def test_diff_says_when_its_helper_is_missing(box):
    write(box, "run", "rc", "job")
    box.aasm = shutil.copy(box.aasm, box.mkdir(box.base / "bin"))
    assert "aasm-git is missing" in failure(aasm(box, "diff"))
    assert succeeded(aasm(box, "discard")) == "Discarded rc\n"


@pytest.mark.skipif(not AS_ROOT, reason="needs root")
def test_under_user_everything_belongs_to_the_account(box):
    options = {"root": True, "env": {"AASM_STATE_DIR": str(box.base / "state")}}
    secret = box.write("d/secret", "a", 0o600)
    steps = ["user", UID, "file", "rc", "sh", 'stat -c %u rc "$VIEW"', "open", "d", "sh", 'stat -c %u "$VIEW/secret"']
    assert succeeded(hold(box, "run", *steps, **options)).split()[:3] == [str(UID)] * 3
    succeeded(aasm(box, "apply", "--protected", **options))
    assert (box.project / "rc").stat().st_uid == UID
    os.chown(secret, 0, 0)
    assert "Permission denied" in failure(hold(box, "next", "user", UID, "open", "d", **options))
