"""Runs make as a user who is not root, in a copy of the checkout and its build."""

import os
import shutil
import subprocess

from harness import DROP, GID, REPOSITORY, UID, succeeded

OUTPUTS = {"deb": "aasm_*.deb", "dist": "aasm-*.tar.gz", "image": "aasm-image.tar"}


class Checkout:
    """File times are kept, so that nothing is compiled again."""

    def __init__(self, path, build):
        self.path, self.build = path, path / "build"
        left_out = {".git", *(entry.name for entry in REPOSITORY.glob("build*"))}
        shutil.copytree(REPOSITORY, path, ignore=lambda at, _: left_out if at == str(REPOSITORY) else ["__pycache__"])
        for part in ("obj", "gen", "bin", "libexec"):
            shutil.copytree(build / part, self.build / part)
        subprocess.run(["chown", "-R", f"{UID}:{GID}", path], check=True)
        self.revision = (build / "gen/revision.inc").read_text().strip('"\n')

    def make(self, *arguments, **variables):
        env = {"PATH": "/usr/bin:/bin", "HOME": str(self.build), "REVISION": self.revision, **variables}
        command = [*DROP, "make", "-s", *map(str, arguments)]
        return subprocess.run(command, cwd=self.path, env=env, capture_output=True, text=True)

    def sources(self):
        """What a build must not change."""
        paths = (path for path in self.path.rglob("*") if not path.is_relative_to(self.build))
        return {path: os.lstat(path).st_mtime_ns for path in paths}

    def pack(self, target):
        before = self.sources()
        succeeded(self.make(target))
        assert self.sources() == before
        (made,) = self.build.glob(OUTPUTS[target])
        return made


def needed_libraries(program):
    listing = subprocess.run(["objdump", "-p", program], check=True, capture_output=True, text=True).stdout
    return [line.split()[1] for line in listing.splitlines() if line.split()[:1] == ["NEEDED"]]


def executables(root):
    """The ELF programs of an install."""
    paths = [*root.glob("bin/*"), *root.glob("libexec/aasm/*")]
    return [path for path in paths if path.suffix != ".so" and path.read_bytes().startswith(b"\x7fELF")]


def static_programs(root):
    return {path.name for path in executables(root) if not needed_libraries(path)}
