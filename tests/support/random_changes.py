"""Seeded trees and file operations, and a description of a tree to compare."""

import inspect
import os
import stat
import subprocess
from pathlib import Path

from harness import DROP


def operate(seed, count):
    """Makes random changes beneath the working directory. Those that the kernel refuses are part of the sequence."""
    import contextlib
    import ctypes
    import mmap
    import os
    import random
    import shutil

    rng = random.Random(seed)
    names, kept = ["a", "b", "c", "d e", "\udcff"], []

    def fresh():
        return os.path.join(pick(os.path.isdir, "."), rng.choice(names))

    def pick(wanted=os.path.lexists, *more):
        found = [os.path.join(top, name) for top, directories, files in os.walk(".") for name in directories + files]
        found = [path for path in found if wanted(path) and (wanted is os.path.lexists or not os.path.islink(path))]
        return rng.choice(sorted([*found, *more]) or ["/absent/absent"])

    def file():
        return pick(os.path.isfile)

    def data():
        return rng.randbytes(rng.choice([0, 1, 20, 5000]))

    def write(path, flags):
        fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW, 0o644)
        kept.append(fd)
        if os.path.isfile(path):
            os.write(fd, data())
        if rng.random() < 0.8:
            os.close(kept.pop())

    def through_a_mapping():
        with open(file(), "r+b") as opened, mmap.mmap(opened.fileno(), 0) as mapped:
            mapped[0] ^= 1

    def through_a_kept_descriptor():
        if kept and os.path.isfile(f"/dev/fd/{(fd := rng.choice(kept))}"):
            os.write(fd, data())

    def through_a_deleted_name(path):
        with open(path) as opened:
            os.unlink(path)
            os.fchmod(opened.fileno(), 0o640)
            with open(f"/proc/self/fd/{opened.fileno()}", "ab") as again:
                again.write(data())

    def save_by_rename(path):
        write(path + "~", os.O_WRONLY | os.O_CREAT)
        os.rename(path + "~", path)

    def exchange():
        ctypes.CDLL(None).renameat2(-100, os.fsencode(pick()), -100, os.fsencode(pick()), 2)

    operations = [
        *[lambda: write(fresh(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)] * 4,
        *[lambda: os.mkdir(fresh())] * 2,
        *[lambda: os.rename(pick(), fresh())] * 2,
        lambda: write(file(), os.O_WRONLY | os.O_APPEND),
        lambda: write(file(), os.O_RDWR),
        lambda: os.close(os.open(file(), os.O_RDONLY | os.O_TRUNC)),
        lambda: os.truncate(file(), rng.choice([0, 3, 100000])),
        lambda: save_by_rename(file()),
        lambda: os.rename(pick(), pick()),
        lambda: os.link(file(), fresh()),
        lambda: os.symlink(rng.choice(names), fresh()),
        lambda: os.mkfifo(fresh()),
        lambda: os.chmod(file(), rng.choice([0o644, 0o755, 0o400, 0o600])),
        lambda: os.chmod(pick(os.path.isdir), rng.choice([0o755, 0o755, 0o700, 0o555])),
        lambda: os.utime(file(), (1, rng.randrange(1 << 30))),
        lambda: os.unlink(pick()),
        lambda: os.rmdir(pick()),
        lambda: rng.random() < 0.5 and shutil.rmtree(pick(os.path.isdir), ignore_errors=True),
        lambda: through_a_deleted_name(file()),
        through_a_mapping,
        through_a_kept_descriptor,
        exchange,
    ]
    for _ in range(count):
        with contextlib.suppress(OSError, ValueError):
            rng.choice(operations)()


def script(seed, count=40):
    """A Python program."""
    return f"{inspect.getsource(operate)}\noperate({seed!r}, {count})"


def populate(path, seed):
    subprocess.run([*DROP, "/usr/bin/python3", "-Sc", script(f"first {seed}", 80)], cwd=path, check=True)


def snapshot(top, leave_out=lambda path: False):
    """For each path, its mode, its content or link text, and the other names of its inode."""
    found, names = {}, {}
    for path in sorted(Path(top).rglob("*")):
        name, status = str(path.relative_to(top)), path.lstat()
        if leave_out(name):
            continue
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        names.setdefault(status.st_ino, []).append(name)
        found[name] = (stat.filemode(status.st_mode), content, names[status.st_ino])
    return found
