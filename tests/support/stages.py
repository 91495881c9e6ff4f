"""Runs a test's transactions on each kind of stage."""

import pytest

from harness import NATIVE, NS, need_user_namespaces

# The backend, and the system call without which aasm falls back to that stage.
STAGES = {
    "overlay-ns": (NS, None),
    "overlay-native": (NATIVE, None),
    "copy-ns": (NS, "no-setxattr"),
    "copy-native": (NATIVE, "no-setxattr"),
    "elsewhere-native": (NATIVE, "no-unshare"),
}
OVERLAYS = ["overlay-ns", "overlay-native"]
NOT_APPLIED = 122


class Stage:
    def __init__(self, box, name):
        backend, lacking = STAGES[name]
        self.box, self.name, self.is_elsewhere = box, name, name.startswith("elsewhere")
        self.wrapper = [box.prefix / "helpers/pretend", lacking] if lacking else []
        if not self.is_elsewhere:
            need_user_namespaces()
        box.use(backend)

    def command(self, *argv, flags=("--workspace-tx",)):
        return [*self.wrapper, *self.box.command(*argv, flags=flags)]

    def sh(self, script, *flags, **options):
        flags = flags if "--review" in flags else ["--workspace-tx", *flags]
        return self.box.bare(*self.command("sh", "-ec", script, flags=flags), **options)


@pytest.fixture
def stage(request, box):
    return Stage(box, getattr(request, "param", "overlay-ns"))


def on_stages(*names):
    return pytest.mark.parametrize("stage", names or STAGES, indirect=True)
