"""What aasm-git answers about a repository, through helpers/hold."""

import pytest

from harness import succeeded


def ask(box, *always, old="-", git_dir=".git", common=".git", **options):
    arguments = ["--differing", old, box.project / git_dir, box.project / common, *always]
    return box.bare(box.prefix / "helpers/hold", *arguments, **options)


def differing(box, *always, **options):
    top = options.get("cwd", box.project)
    return succeeded(ask(box, *always, **options)).replace(f"{top}/", "").split()


def blob(box, path):
    return box.bare(box.prefix / "helpers/hold", "--blob", box.project / ".git", path)


@pytest.fixture
def old(box):
    """Makes a repository, and gives a copy of its index."""
    box.host(
        "git init -q; mkdir d; echo a >rc; echo a >other; echo a >d/file; ln -s rc link; touch -d 2001-01-01 rc\n"
        f"git add .; git commit -qm a; cp .git/index {box.outside}"
    )
    return box.outside / "index"


def test_only_named_paths_and_changed_entries_are_considered(box, old):
    assert differing(box) == []
    box.host("echo b >other; echo b >d/file; chmod +x rc; ln -sf other link; echo b >untracked")
    assert differing(box, old=old) == []
    assert differing(box, "d", "rc", "link", "untracked", old=old) == ["d/file", "link", "rc"]
    box.host("git config core.fileMode false")
    assert differing(box) == ["d/file", "link", "other"]


@pytest.mark.parametrize(
    "script",
    [
        "echo b >rc; git add rc; echo a >rc",
        "echo b >rc; git commit -qm b rc; git gc -q; echo a >rc",
        "git rm -q --cached rc; git commit -qm b",
    ],
)
def test_an_entry_that_moved_away_from_the_file_differs(box, old, script):
    box.host(script)
    assert differing(box, old=old) == ["rc"]


def test_head_alone_can_differ(box, old):
    box.host("echo b >rc; git commit -qm b rc; echo a >rc; git add rc")
    assert differing(box, "rc", old=old) == ["rc"]


def test_a_file_is_read_only_if_its_stat_data_do_not_settle_it(box):
    box.host("git init -q; echo 'rc text' >.gitattributes; printf 'a\\r\\n' >rc; touch -d 2001-01-01 rc")
    box.host("git add rc; git commit -qm a")
    assert differing(box) == []
    box.host("touch -d 2002-01-01 rc")
    assert differing(box) == ["rc"]


def test_an_unborn_head_and_a_missing_index(box):
    box.host("git init -q; echo a >rc")
    assert differing(box, "rc") == []
    box.host("git add rc")
    assert differing(box) == ["rc"]
    box.host("git commit -qm a; rm .git/index")
    assert differing(box, "rc") == ["rc"]


def test_a_linked_worktree_with_config_of_its_own(box, old):
    tree = box.outside / "tree"
    box.host(f"git worktree add -q {tree}; git config core.repositoryFormatVersion 1")
    box.host("git config extensions.worktreeConfig true; git config include.path ~/.gitconfig")
    box.host("echo b >rc; git commit -qm b rc", cwd=tree)
    assert differing(box, git_dir=".git/worktrees/tree", cwd=tree) == []
    box.host("echo a >rc", cwd=tree)
    assert differing(box, git_dir=".git/worktrees/tree", cwd=tree) == ["rc"]


@pytest.mark.parametrize(
    "script, words",
    [
        ("rm -rf .git; git init -q --object-format=sha256", "objectformat=sha256"),
        ("git config extensions.refStorage reftable", "refstorage=reftable"),
        ("git update-index --split-index", "index"),
        ("git sparse-checkout set --cone --sparse-index none", "index"),
        ("rm .git/index; mkfifo .git/index", "not a regular file"),
        ("echo bad >.git/$(git symbolic-ref HEAD)", "read HEAD"),
    ],
)
def test_what_libgit2_cannot_read_is_an_error(box, old, script, words):
    box.host(script)
    result = ask(box)
    assert result.returncode == 1 and words in result.stderr, result.stderr


def test_it_reads_nothing_outside_and_runs_no_filter(box, old):
    box.host(f"git config filter.x.clean 'touch {box.outside}/ran'; echo '* filter=x' >.gitattributes; echo b >rc")
    box.host(f"mv .git/objects {box.outside}; ln -s {box.outside}/objects .git/objects")
    assert ask(box).returncode == 1
    assert differing(box, common=box.outside) == ["rc"]
    assert not (box.outside / "ran").exists()


def test_a_blob_is_given_only_while_the_file_is_as_the_index_has_it(box, old):
    assert succeeded(blob(box, "rc")) == "a\n"
    box.host("touch -d '2001-01-01 00:00:00.5' rc; echo a >untracked")
    assert [blob(box, path).returncode for path in ("rc", "untracked", "link", "d")] == [1] * 4
