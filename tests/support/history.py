"""For tests of aasm diff and aasm undo."""

import json

from harness import succeeded
from random_changes import snapshot

UNDOABLE = ["--undoable"]


def tree(box):
    """The project, less git's objects, which undo leaves."""
    return snapshot(box.project, lambda name: ".git/objects/" in name)


def aasm(box, *arguments, **options):
    return succeeded(box.bare(box.aasm, *arguments, **options))


def refused(box, *arguments):
    """Expects the command to change nothing, and returns what it said."""
    before, result = tree(box), box.bare(box.aasm, *arguments)
    assert result.returncode == 1 and tree(box) == before, result.stdout + result.stderr
    return result.stderr


def change(box, script, flags=()):
    """Runs a script under --undoable, and returns the run's id."""
    box.ok(script, flags=[*UNDOABLE, *flags])
    return json.loads(aasm(box, "receipt", "list", "--json", "--limit=1"))[0]["run_id"]


def entries(box):
    return sorted(path for path in (box.home / ".aasm/changes").glob("*") if path.is_dir())
