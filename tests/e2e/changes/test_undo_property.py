"""After random file operations, undo gives back the first tree, and undoing that gives back the second."""

import os

import pytest

from harness import on_native_too, succeeded
from random_changes import populate, script, snapshot

FIRST, COUNT = map(int, os.environ.get("AASM_SEEDS", "0:15").split(":"))


@on_native_too
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_undo_restores_the_first_tree(box, seed):
    populate(box.project, seed)
    first = snapshot(box.project)
    succeeded(box.run("/usr/bin/python3", "-Sc", script(seed), flags=["--undoable"]))
    second = snapshot(box.project)
    assert second != first
    succeeded(box.bare(box.aasm, "diff"))
    for expected in (first, second, first):
        succeeded(box.bare(box.aasm, "undo"))
        assert snapshot(box.project) == expected
