"""Each kernel's report has exactly the limits that its Landlock ABI implies."""

import os
import re

from harness import listed

EXPECTED = {"6.1": (2, ["3", "5", "6", "9"]), "6.12": (6, ["9"])}


def test_the_limitations_are_those_of_the_abi(box, landlock_abi):
    details = "\n".join(listed(box.plan(), "limitation", "detail"))
    series = ".".join(os.uname().release.split(".")[:2])
    assert (landlock_abi, re.findall(r"before Landlock ABI (\d+)", details)) == EXPECTED[series]


def test_the_network_is_transparent_with_no_module_loaded_by_hand(box):
    assert box.plan("--allow-host", "a.test")["network.mode"] == "transparent"
