"""Debian's kernels, unpacked into a cache and never installed, each with an initramfs."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "aasm-guest"
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
ENV = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}


def output(*argv: object, **options: object) -> str:
    return subprocess.run(
        list(map(str, argv)), check=True, stdout=subprocess.PIPE, text=True, env=ENV, **options
    ).stdout


def newest_package(series: str) -> str:
    pattern = rf"^linux-image-{re.escape(series)}\.[0-9]+(-[0-9]+|\+deb[0-9]+)-amd64$"
    names = [line.split()[0] for line in output("apt-cache", "search", "--names-only", pattern).splitlines()]
    if not names:
        raise SystemExit(f"apt has no Linux {series}. Debian 12 has both kernels; there, run apt-get update first")
    return max(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))


def unpack_image(image: Path, into: Path) -> None:
    """Extracts vmlinux, since decompressing it under emulation would take seconds."""
    data = image.read_bytes()
    for magic, tool in ((b"\xfd7zXZ\0", "xz"), (b"\x28\xb5\x2f\xfd", "zstd")):
        for match in re.finditer(re.escape(magic), data):
            elf = subprocess.run([tool, "-dc"], input=data[match.start() :], capture_output=True).stdout
            if elf.startswith(b"\x7fELF"):
                into.write_bytes(elf)
                return
    raise SystemExit(f"{image} holds no kernel")


def fetch(series: str) -> Path:
    """A directory that holds `vmlinux` and `lib/modules`."""
    kernel = CACHE / series
    if kernel.exists():
        return kernel
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        root = Path(work) / "root"
        output("apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", newest_package(series), cwd=work)
        output("dpkg", "-x", *Path(work).glob("*.deb"), root)
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        (modules,) = (root / "lib/modules").iterdir()
        output("depmod", "-b", root, modules.name)
        unpack_image(root / f"boot/vmlinuz-{modules.name}", root / "vmlinux")
        root.rename(kernel)
    return kernel


def unpack(package: str) -> Path:
    """Unpacks a package into the cache, since installing it would start a service."""
    if not (CACHE / package).exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            output("apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package, cwd=work)
            output("dpkg", "-x", *Path(work).glob("*.deb"), Path(work) / "root")
            (Path(work) / "root").rename(CACHE / package)
    return CACHE / package


def make_initramfs(kernel: Path, directory: Path) -> Path:
    root = directory / "initramfs"
    (root / "modules").mkdir(parents=True)
    shutil.copy("/bin/busybox", root)
    shutil.copy(Path(__file__).with_name("init"), root)
    (release,) = (kernel / "lib/modules").iterdir()
    steps = output("modprobe", "-d", kernel, "-S", release.name, "--show-depends", "-a", *BOOT_MODULES).splitlines()
    for index, module in enumerate(dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))):
        (root / f"modules/{index:02}.ko").write_bytes(subprocess.check_output(["xz", "-dcf", module]))
    subprocess.run("find . | cpio --quiet -o -H newc >../initramfs.cpio", shell=True, cwd=root, check=True)
    return directory / "initramfs.cpio"
