"""CPython's own tests of file calls give the same results in a guarded directory as bare."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import NATIVE, NS
from mediation import in_both_modes

MODULES = ["test_os", "test_shutil", "test_posix", "test_tempfile", "test_pathlib"]
# Each also differs with --unprotect .
KNOWN = {
    NS: {"test_chown_without_permission": "the user namespace maps no other user, so chown gives EINVAL"},
    NATIVE: {"test_listdir": "/ is not granted, so it cannot be listed"},
}
bare = {}


def results(box, start):
    script = f"TMPDIR=$PWD/tmp exec /usr/bin/python3 -m test --junit-xml results.xml {' '.join(MODULES)}"
    box.host("chmod -R u+rwx .; rm -rf ./*; mkdir tmp")
    output = box.start(*start("sh", "-c", script), stderr=subprocess.STDOUT).communicate(timeout=600)[0]
    assert (box.project / "results.xml").exists(), output
    found = {}
    for case in ElementTree.parse(box.project / "results.xml").iter("testcase"):
        outcomes = [child for child in case if child.tag in ("skipped", "failure", "error")]
        found[case.get("name")] = (outcomes[0].tag, outcomes[0].text) if outcomes else ("passed", "")
    return found


@pytest.mark.slow
@in_both_modes
def test_each_has_the_result_that_it_has_bare(box, missing):
    if not list(Path("/usr/lib").glob("python3*/test/test_os.py")):
        missing("CPython's test suite")
    box.host("git init -q")
    bare.update(bare or results(box, lambda *argv: argv))
    inside = results(box, box.command)
    assert inside.keys() == bare.keys() and sum(outcome == "passed" for outcome, _ in bare.values()) > 500
    # aasm gives the user an entry in /etc/passwd. If the host has none, more tests pass inside.
    gains = box.bare("id", "-un").returncode
    different = {name: result for name, result in inside.items() if result[0] != bare[name][0]}
    print(len(bare), "tests; with another result:", *different)
    different = {name: result for name, result in different.items() if not (gains and result[0] == "passed")}
    assert not {name: result for name, result in different.items() if name.split(".")[-1] not in KNOWN[box.backend]}
