"""Random file calls give the same results inside as bare. AASM_SEEDS=FIRST:COUNT chooses other seeds."""

import os

import pytest

from harness import NATIVE, on_backends
from mediation import MODES, in_both_modes

FIRST, COUNT = os.environ.get("AASM_SEEDS", "0:10" if "AASM_GUEST" in os.environ else "0:40").split(":")
STEPS = 250


def first_differences(bare, inside):
    """One for each seed, since the later ones follow from it."""
    for expected, got in zip(bare.split("seed ")[1:], inside.split("seed ")[1:], strict=True):
        pairs = zip([*expected.splitlines(), "end"], [*got.splitlines(), "end"])
        if pair := next((pair for pair in pairs if pair[0] != pair[1]), None):
            yield f"seed {expected.split()[0]}\n  bare:   {pair[0]}\n  inside: {pair[1]}"


def compare(box, directory):
    program = box.prefix / "helpers/random_calls"
    # In aasm-native's private /tmp, a descriptor for reading stands in for an O_PATH one.
    start = f"exec env {'WITHOUT_O_PATH=1' * (directory == '/tmp/work')} {program}"
    bare = box.host(f"{start} {box.mkdir(box.base / 'bare')} {FIRST} {COUNT} {STEPS}")
    inside = box.ok(f"mkdir -p {directory}; {start} {directory} {FIRST} {COUNT} {STEPS}", flags=["--read", program])
    assert all(f"= {result}" in bare for result in "0 EACCES EEXIST EFAULT EISDIR ELOOP ENOTDIR ENOTEMPTY".split())
    differences = list(first_differences(bare, inside))
    assert not differences, f"{len(differences)} seeds differ\n" + "\n".join(differences[:10])


@in_both_modes
def test_in_a_guarded_directory(box):
    box.host("git init -q")
    compare(box, box.mkdir("work"))


@pytest.mark.slow_in_guest
@on_backends(NATIVE)
@pytest.mark.parametrize("mode", MODES, indirect=True)
@pytest.mark.parametrize("directory", ["$TMPDIR", "/tmp/work"])
def test_in_a_private_directory(box, mode, directory):
    """On aasm-ns it is another kind of file system than the one that the bare run has."""
    compare(box, directory)
