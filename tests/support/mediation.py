"""For tests of the file mediator."""

import pytest

from harness import on_native_too

# Any pattern makes the mediator carry out opens for reading too.
MODES = {"writes": [], "reads": ["--deny", "**/.secret"]}


def in_both_modes(test):
    """Runs a test on both backends, with and without mediated reads."""
    return on_native_too(pytest.mark.usefixtures("mode")(pytest.mark.parametrize("mode", MODES, indirect=True)(test)))
