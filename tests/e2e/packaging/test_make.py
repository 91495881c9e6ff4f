"""The Makefile's rules for linking and packing."""

import os
import re

import pytest

from harness import succeeded
from packages import OUTPUTS, Checkout, needed_libraries

pytestmark = pytest.mark.static


@pytest.fixture
def checkout(box, build):
    return Checkout(box.base / "checkout", build)


def path_with(box, name, script):
    box.write(box.outside / name, f"#!/bin/sh\n{script}\n", 0o755)
    return f"{box.outside}:/usr/bin:/bin"


@pytest.mark.parametrize("target", OUTPUTS)
def test_a_dynamic_launcher_is_kept_out_of_every_package(checkout, target):
    result = checkout.make(target, "STATIC=")
    assert result.returncode and "is linked dynamically" in result.stderr
    assert not list(checkout.build.glob(OUTPUTS[target]))


def test_nothing_is_packed_if_the_linkage_cannot_be_checked(box, checkout):
    made = checkout.pack("dist")
    assert checkout.make("dist", PATH=path_with(box, "readelf", "exit 127")).returncode and not made.exists()


def test_packing_warns_of_a_static_library_that_has_an_update(box, checkout):
    policy = r"""shift; for name; do
        case $name in libc6-dev* | libssl-dev*) offered=1.10 ;; *) offered=1.1 ;; esac
        printf '%s:\n  Installed: 1.1\n  Candidate: %s\n  Version table:\n' ${name%:*} $offered
    done"""
    result = checkout.make("dist", PATH=path_with(box, "apt-cache", policy))
    warned = re.findall(r"warning: (\S+) (\S+) is installed, and apt offers (\S+);", result.stderr)
    assert (result.returncode, warned) == (0, [("libc6-dev", "1.1", "1.10")])


def test_a_package_update_relinks_the_programs(box, checkout):
    database, program = box.write(box.outside / "status", ""), checkout.build / "bin/aasm"

    def linked_at():
        succeeded(checkout.make("build/bin/aasm", f"PACKAGE_DATABASE={database}"))
        return program.stat().st_mtime_ns

    before = linked_at()
    assert linked_at() == before
    os.utime(database, ns=(before + 1, before + 1))
    assert linked_at() > before


def test_a_change_of_static_relinks_the_programs(checkout):
    for setting in ["STATIC="], []:
        succeeded(checkout.make("build/bin/aasm", *setting))
        assert bool(needed_libraries(checkout.build / "bin/aasm")) == bool(setting)
