"""After random file operations, a committed transaction gives the tree that a bare run gives."""

import os

import pytest

from harness import succeeded
from random_changes import populate, script, snapshot
from stages import OVERLAYS, on_stages

FIRST, COUNT = map(int, os.environ.get("AASM_SEEDS", "0:4").split(":"))


@on_stages()
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_commit_gives_the_tree_of_a_bare_run(box, stage, seed):
    text = script(seed)
    if stage.name in OVERLAYS:
        # overlayfs cannot change a deleted file through a descriptor that was opened only to read it.
        text = text.replace("with open(path) as", "with open(path, 'r+') as")
    program, twin = ["/usr/bin/python3", "-Sc", text], box.mkdir(box.base / "twin")
    for top in (box.project, twin):
        populate(top, seed)
    first = snapshot(box.project)
    succeeded(box.bare(*program, cwd=twin))
    succeeded(box.bare(*stage.command(*program)))
    assert snapshot(box.project) == snapshot(twin) != first
    succeeded(box.bare(box.aasm, "undo"))
    assert snapshot(box.project) == first
