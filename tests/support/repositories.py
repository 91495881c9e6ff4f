"""Git repositories for the guard's tests."""

from harness import wait_for

USER_CONFIG = """[user]
\tname = Test User
\temail = user@example.test
[init]
\tdefaultBranch = main
[protocol "file"]
\tallow = always
"""
# `repo DIR` makes one with a commit. The job gets no protocol settings, so it passes $LOCAL.
FUNCTIONS = """
LOCAL='-c protocol.file.allow=always'
repo() { git init -q "$1" && (cd "$1" && echo a >a && git add a && git commit -qm a); }
"""


def make_repository(box):
    """The project becomes one. Returns another, outside it."""
    box.write(box.home / ".gitconfig", USER_CONFIG)
    box.host(f"{FUNCTIONS}repo .; repo {box.outside}/lib")
    return box.outside / "lib"


def around_a_host_change(box, before, change, after, flags=()):
    """Runs `before` and `after` in one job, and `change` on the host between them. Returns stdout and stderr."""
    process = box.start(*box.command("sh", "-c", f"{before}\n: >up; read line\n{after}", flags=flags), stdin=-1)
    wait_for((box.project / "up").exists)
    box.host(change)
    return process.communicate("\n")
