"""A real OCI runtime, as a fixture. In a guest, that is crun, and runc as root."""

import pytest

from containers import IN_GUEST, Runtime
from harness import wait_for

RUNTIMES = ["crun", pytest.param("root-runc", marks=pytest.mark.slow_in_guest)] if IN_GUEST else ["runc"]


@pytest.fixture(params=RUNTIMES)
def oci(request, box, lab, needs):
    words = request.param.split("-")
    program = "crun" if "crun" in words else "runc"
    needs(program, "busybox")
    made = Runtime(box, program, root="root" in words)
    yield made
    made.call("delete", "--force", made.name, confined=False)
    wait_for(lambda: not made.processes())
    assert made.leftovers() == []
