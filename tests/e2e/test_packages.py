"""The Debian package and the tarball, away from the checkout."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import REPOSITORY, succeeded

pytestmark = pytest.mark.static


@pytest.mark.parametrize("target", ["deb", "dist"])
def test_a_package_runs_the_readmes_first_example(box, build, target):
    copy = shutil.copytree(
        build,
        box.base / "build",
        symlinks=True,
        ignore=shutil.ignore_patterns("sanitized", "fuzz*", "obj", "unit", "deb", "dist"),
    )
    make = ["make", "-s", "-C", REPOSITORY, "-o", "all", "-o", copy / "static/aa-proxy-tls", target, f"BUILD={copy}"]
    subprocess.run(make, check=True, env={**os.environ, "MAKEFLAGS": ""}, stdout=subprocess.DEVNULL)
    version = re.fullmatch(r"aasm (\S+) \(\S+\)\n", box.host(f"{box.aasm} --version"))[1]
    if target == "deb":
        (package,) = copy.glob(f"aasm_{version}_*.deb")
        assert re.search(
            "libjq1.*libssl3.*libsystemd0", box.host(f"dpkg-deb -f {package} Depends; dpkg -x {package} {box.outside}")
        )
        root = box.outside / "usr"
    else:
        box.host(
            f"tar -xzf {copy}/aasm-{version}-*.tar.gz -C {box.outside}; mv {box.outside}/aasm-* {box.outside}/moved"
        )
        root = box.outside / "moved"
        linked = [
            path.name
            for path in root.glob("[bl]*/**/aa*")
            if path.is_file() and b"ld-linux" in path.read_bytes()[:1000]
        ]
        assert sorted(linked) == ["aasm-jq", "aasm-systemd"]
    demo = box.write(box.base / "demo", (REPOSITORY / "scripts/demo").read_text(), 0o755)
    assert "allowed: the job built the project" in box.host(shlex.join([str(demo), str(root / "bin/aasm")]))
    box.aasm = root / "bin/aasm"
    assert succeeded(box.sh("echo $API_TOKEN", flags=["--credential=API_TOKEN@a.test"])).startswith("aasm-")
    for pattern in (
        "man/man1/aasm.1*",
        "bash-completion/*/aasm",
        "zsh/*/_aasm",
        "aasm/hooks.d/*",
        "aasm/apparmor/aasm",
    ):
        assert list(root.glob(f"share/{pattern}")), pattern
    parts = re.findall("STATIC_LINK SPDXRef-(.*)", (root / "share/doc/aasm/sbom.spdx").read_text())
    notices = (root / "share/doc/aasm/THIRD-PARTY-NOTICES").read_text()
    assert len(parts) >= 10 and all(f"==== {part} " in notices for part in parts)
