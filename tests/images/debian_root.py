"""Builds a Debian root with nginx, PostgreSQL and Redis, unpacks Docker, and prints the cache that holds both."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "guest"))
import kernels  # noqa: E402

ARCHIVE = kernels.CACHE.with_name("aasm-images") / "debian.tar"
OPTIONS = [
    "--variant=apt",
    "--include=nginx-light,postgresql,redis-server,gosu,curl,login",
    "--dpkgopt=force-confold",
    *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")),
    "--essential-hook=mkdir -p $1/etc/postgresql-common; "
    "echo create_main_cluster=false >$1/etc/postgresql-common/createcluster.conf",
    # PostgreSQL's JIT is a third of the root.
    "--customize-hook=rm -f $1/usr/lib/*/libLLVM* $1/usr/lib/*/libz3*; rm -rf $1/usr/lib/postgresql/*/lib/bitcode",
]


def build() -> None:
    partial = ARCHIVE.with_name(f"{os.getpid()}.tar")
    partial.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mmdebstrap", "--quiet", *OPTIONS, "bookworm", partial, "http://deb.debian.org/debian"], check=True)
    partial.rename(ARCHIVE)


if __name__ == "__main__":
    if not ARCHIVE.exists():
        build()
    for package in ("docker.io", "containerd"):
        kernels.unpack(package)
    print(ARCHIVE.parents[1])
