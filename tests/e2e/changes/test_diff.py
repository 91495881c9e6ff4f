"""aasm diff shows what a run changed as git would."""

import json

import pexpect
import pytest

from harness import DROP
from history import aasm, change, tree
from repositories import make_repository

JOB = r"""echo more >>a; rm gone; chmod +x script; ln -sf a link; printf '\0\1' >binary; mkdir -p new/deep
    printf 'no end' >'new/deep/a "name"'; printf '\033]0;title\a\n' >"$(printf 'bad\033[2J')"; : >empty"""


@pytest.fixture(autouse=True)
def repository(box):
    make_repository(box)
    box.host(
        "echo x >gone; echo x >script; ln -s gone link; echo node_modules >.gitignore; git add -A; git commit -qm b"
    )


def on_a_terminal(box, *arguments, **variables):
    command = [*DROP, str(box.aasm), "diff", *arguments]
    return pexpect.run(" ".join(command), cwd=box.project, env={**box.env, **variables}, encoding="utf-8")


def test_git_applies_the_patch(box):
    change(box, JOB)
    after, patch = tree(box), box.base / "patch"
    box.host(f"{box.aasm} diff >{patch}")
    aasm(box, "undo")
    assert tree(box) != after
    box.host(f"git apply {patch}")
    assert tree(box) == after


def test_the_patch_is_the_one_that_git_gives(box):
    change(box, "seq 30 >>a; rm gone; chmod +x script")
    ours, theirs = (box.host(f"{program} diff | grep -v ^index") for program in (box.aasm, "git"))
    assert ours == theirs and "+30" in ours


def test_git_and_ignored_directories_take_a_line_each(box):
    change(box, "echo more >>a; git commit -qam c; mkdir -p node_modules/x; cd node_modules/x; touch 1 2 3")
    rows = [" ".join(line.split()) for line in aasm(box, "diff", "--stat").splitlines()[1:]]
    assert rows[0] == "a | 1 +" and rows[1].startswith(".git | ") and len(rows) == 4
    assert rows[2] == "node_modules | 3 files (3 added), ignored by git"
    assert "b/node_modules/x/2" in aasm(box, "diff", "--", "node_modules")


def test_a_terminal_gets_colour_and_a_pager_and_no_control_character_of_the_job(box):
    change(box, JOB)
    for arguments in ([], ["--stat"]):
        shown = on_a_terminal(box, *arguments, PAGER="")
        assert "\x1b[32m+" in shown and "\x1b]" not in shown and "\x1b[2J" not in shown and "\a" not in shown
        assert "\x1b" not in on_a_terminal(box, *arguments, PAGER="", NO_COLOR="1")
    assert on_a_terminal(box, PAGER="sed s/^/paged:/").startswith("paged:")
    assert "+more" in on_a_terminal(box, PAGER="absent-pager")


def test_it_shows_the_run_and_not_what_came_later(box):
    first = change(box, "echo first >>a")
    box.host("echo mine >>a")
    change(box, "echo second >>a")
    assert "+second" in aasm(box, "diff") and "+mine" not in aasm(box, "diff")
    assert aasm(box, "diff", first[:6]).endswith(" a\n+first\n")


def test_json_has_each_change(box):
    change(box, JOB)
    changes = {found["path"]: found for found in json.loads(aasm(box, "diff", "--json"))["changes"]}
    assert changes["gone"]["status"] == "deleted" and changes["script"]["after"]["mode"] == "0755"
    assert changes["link"]["after"]["link"] == "a" and changes["binary"]["binary"]
    assert aasm(box, "diff", "--jq", '.changes[] | select(.path == "a") | .insertions') == "1\n"


def test_held_versions_are_shown_apart_and_undo_leaves_them(box):
    change(box, "echo more >>a; echo x >.envrc")
    shown = aasm(box, "diff")
    assert shown.index("b/a") < shown.index("# Held for review") < shown.index("b/.envrc")
    aasm(box, "undo")
    assert not (box.project / ".envrc").exists() and "b/.envrc" in aasm(box, "diff")


def test_a_patch_that_lacks_a_file_says_so(box):
    change(box, "truncate -s 65M large; echo more >>a")
    result = box.bare(box.aasm, "diff")
    assert "+more" in result.stdout and "leaves out 1 of the changed files" in result.stderr
