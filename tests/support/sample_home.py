"""Records and opens tests/samples as user 1000, in /home/user/project.

A cache's name derives from both, so they are the same on every host."""

import shlex

from harness import REPOSITORY, succeeded

SAMPLES = REPOSITORY / "tests/samples"
OWN_RULES = r"""paths(objects | .origin | strings | startswith("/home/user/shown.yaml:")) as $path | getpath($path)
    | "\($path | map(strings) - ["rules"] | join(".")) \(.value) \(.origin | ltrimstr("/home/user/shown.yaml"))" """


class SampleHome:
    def __init__(self, box):
        self.box, self.path = box, box.base / "homes/user"
        box.write(self.path / "private", "not granted")
        box.write(self.path / "project/job", (SAMPLES / "inputs/job").read_text())
        box.mkdir(self.path / "other")
        self.mounts = f"mount --bind {shlex.quote(str(self.path.parent))} /home\n"

    def aasm(self, *arguments, directory="project"):
        user = ["unshare", "--map-user=1000", "--map-group=1000", "--net", f"--wd=/home/user/{directory}"]
        environment = ["env", "-i", "HOME=/home/user", "PATH=/usr/bin:/bin:/home/user/bin", "UNLISTED=dummy"]
        return self.box.with_private_mounts(self.mounts, [*user, *environment, self.box.aasm, *arguments])

    def run_job(self, form):
        """Returns the report."""
        result = self.aasm("run", "--allow-host=svc.test", "--report", "../report", "--output", form, "notes", "job")
        assert result.returncode == 3, result.stderr
        return (self.path / "report").read_text()

    def rules_of(self, policy):
        """A line for each rule and setting that aasm reads from the file itself, with its line and column."""
        self.box.write(self.path / "shown.yaml", policy.read_text())
        return succeeded(self.aasm("policy", "show", "--policy", "/home/user/shown.yaml", "--jq", OWN_RULES))
