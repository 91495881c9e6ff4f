"""A kill or a full disk at any step of undo or apply leaves the project wholly as before, or wholly as after."""

import collections
import re
import shutil

import pytest

from harness import succeeded
from history import aasm, tree

FIRST = "mkdir -p d/e r; echo 1 >f; echo 2 >d/e/g; echo 3 >h; ln h r/h; echo 4 >m; ln -s f s; chmod 555 r"
JOB = "echo x >f; rm -r d; echo x >d; echo x >>h; chmod 755 m r; mkdir n; echo x >n/n; ln -sf m s"
# Each call that writes, and whether it can fail for want of space.
CALLS = {
    **dict.fromkeys(["write", "sendfile", "fsync", "mkdir", "mkdirat", "linkat", "symlink", "symlinkat"], True),
    **dict.fromkeys(["rename", "renameat", "renameat2", "openat"], True),
    **dict.fromkeys(["unlink", "unlinkat", "chmod", "fchmodat", "fchmodat2", "utimensat"], False),
}
FLAGS = {"undo": "--undoable", "apply": "--review"}


class Scene:
    """A project and its history, which can be put back as they were before the command."""

    def __init__(self, box, verb):
        self.box, self.verb, self.log = box, verb, box.base / "calls"
        self.reset()
        self.before = tree(box)
        succeeded(self.traced())
        self.after, self.calls = tree(box), self.log.read_text().splitlines()
        assert self.before != self.after

    def reset(self):
        self.box.host(f"chmod -R u+w .; find . -mindepth 1 -delete; {FIRST}")
        shutil.rmtree(self.box.home / ".aasm/changes", ignore_errors=True)
        self.box.ok(JOB, flags=[FLAGS[self.verb]])

    def traced(self, *options):
        names = ",".join(f"?{name}" for name in CALLS)
        tracer = ["strace", "-o", self.log, "-e", f"trace={names}", *options]
        return self.box.bare(*tracer, self.box.aasm, self.verb, env={"ASAN_OPTIONS": "detect_leaks=0"})

    def steps(self):
        """As strace counts them: a name, and which call of that name it is."""
        counts = collections.Counter()
        for line in self.calls[:-1]:
            name = re.match(r"\w+", line)[0]
            counts[name] += 1
            if name != "openat" or re.search("O_WRONLY|O_RDWR", line):
                yield name, counts[name]


@pytest.mark.slow
@pytest.mark.parametrize("verb", FLAGS)
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_every_step_can_be_interrupted(box, needs, verb, fault):
    needs("strace")
    scene, outcomes = Scene(box, verb), []
    for name, number in scene.steps():
        if "ENOSPC" in fault and not CALLS[name]:
            continue
        scene.reset()
        result = scene.traced("-e", f"inject={name}:{fault}:when={number}")
        step = f"{name} {number}: {result.stderr}"
        aasm(box, "diff", "--stat")
        outcomes.append(tree(box) == scene.after)
        assert tree(box) in (scene.before, scene.after), step
        assert result.returncode or outcomes[-1], step
        if not outcomes[-1]:
            aasm(box, verb)
            assert tree(box) == scene.after, step
        aasm(box, "undo")
        assert tree(box) == scene.before, step
    assert set(outcomes) == {False, True}


def interrupt_among_the_renames(box):
    scene = Scene(box, "undo")
    scene.reset()
    renames = [step for step in scene.steps() if step[0].startswith("renameat")]
    scene.traced("-e", "inject={}:signal=KILL:when={}".format(*renames[-6]))
    assert tree(box) not in (scene.before, scene.after)
    return scene


def test_a_run_first_finishes_an_interrupted_undo(box, needs):
    needs("strace")
    scene = interrupt_among_the_renames(box)
    assert "is now being finished" in box.sh("true").stderr and tree(box) == scene.after


def test_repeating_an_interrupted_undo_does_not_take_it_back(box, needs):
    needs("strace")
    scene = interrupt_among_the_renames(box)
    assert "Took back run" in aasm(box, "undo") and tree(box) == scene.after


def test_finishing_leaves_what_the_user_has_changed_since(box, needs):
    needs("strace")
    scene = interrupt_among_the_renames(box)
    box.host("rm s; echo mine >s")
    assert "s has changed since" in box.bare(box.aasm, "diff").stderr
    assert {**tree(box), "s": None} == {**scene.after, "s": None} and (box.project / "s").read_text() == "mine\n"


def test_finishing_leaves_the_users_change_to_a_file_with_several_names(box, needs):
    needs("strace")
    interrupt_among_the_renames(box)
    box.host("echo mine >>h")
    assert "h has changed since" in box.bare(box.aasm, "diff").stderr
    assert (box.project / "h").read_text().endswith("mine\n")
