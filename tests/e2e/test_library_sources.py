"""Which sources go into the tarball. A real apt reads mirrors that are local directories."""

import hashlib
import os
import platform
import subprocess

import pytest

from harness import REPOSITORY

pytestmark = pytest.mark.static
RELEASE = platform.freedesktop_os_release()
INSTALLED = "2"


def publish(box, suite, offers):
    """`offers` holds each source's version. One that ends in "!" is listed, but its files are missing."""
    mirror = box.base / "mirrors" / suite
    for name, offer in offers.items():
        version = offer.rstrip("!")
        debian = mirror / f"{name}-{version}/debian"
        box.write(debian / "control", f"Source: {name}\n\nPackage: {name}\nArchitecture: all\n")
        box.write(debian / "copyright", suite)
        box.write(debian / "source/format", "3.0 (native)\n")
        signed = " -- Test <test@example.test>  Thu, 01 Jan 2026 00:00:00 +0000\n"
        box.write(debian / "changelog", f"{name} ({version}) unstable; urgency=low\n\n  * Test.\n\n{signed}")
        subprocess.run(["dpkg-source", "-Zgzip", "-b", debian.parent], cwd=mirror, check=True, capture_output=True)
    mirror.mkdir(parents=True, exist_ok=True)
    index = subprocess.run(["dpkg-scansources", "."], cwd=mirror, check=True, capture_output=True, text=True).stdout
    for name in (name for name, offer in offers.items() if offer.endswith("!")):
        for file in mirror.glob(f"{name}_*"):
            file.unlink()
    index = index.replace("Directory: .", f"Directory: {suite}")
    listing = box.base / "mirrors/dists" / suite
    box.write(listing / "main/source/Sources", index)
    digest = f"{hashlib.sha256(index.encode()).hexdigest()} {len(index)} main/source/Sources"
    box.write(listing / "Release", f"Suite: {suite}\nDate: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {digest}\n")


@pytest.mark.parametrize(
    "main, security, stable, stable_security, opted, taken",
    [
        ("1", "2", "3", None, "", "2"),
        ("2", "3", None, None, "", "2"),
        ("2!", "2", None, None, "", "2"),
        ("2!", "3", "4", None, "", "3"),
        ("1", "2!", "3!", "3", "", "3"),
        ("1", "2!", "3", "10", "1", "10"),
        ("1", "2!", "3", "4!", "", None),
        ("1", "2!", None, None, "", None),
        ("1", "2!", None, None, "0", None),
        ("1", "2!", None, None, "1", "1"),
        ("2!", None, None, None, "1", None),
    ],
)
def test_only_the_installed_or_the_newest_source_is_built_unasked(
    box, main, security, stable, stable_security, opted, taken
):
    if stable and RELEASE["ID"] != "debian":
        pytest.skip("only on Debian are sources taken from its stable release")
    codename = RELEASE["VERSION_CODENAME"]
    publish(box, codename, {"libonig": INSTALLED, "systemd": INSTALLED, "jq": main})
    for suite, offer in (f"{codename}-security", security), ("stable", stable), ("stable-security", stable_security):
        publish(box, suite, {"jq": offer} if offer else {})
    mirror = f"[trusted=yes] copy:{box.base}/mirrors {codename}"
    listed = box.write(box.base / "sources.list", f"deb {mirror} main\ndeb-src {mirror}-security main\n")
    config = f'Dir::Etc::sourcelist "{listed}"; Dir::Etc::sourceparts "{box.base}/none";\n'
    box.write(box.base / "stand-ins/dpkg-query", f"#!/bin/sh\necho {INSTALLED}\n", 0o755)
    env = {
        "PATH": f"{box.base}/stand-ins:{os.environ['PATH']}",
        "APT_CONFIG": box.write(box.base / "apt.conf", config),
        "OLDER_SOURCES": opted,
    }
    command = [REPOSITORY / "scripts/build-libraries", box.base / "libraries"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    version = box.base / "libraries/jq.version"
    assert (version.read_text() if version.exists() else None) == (taken and f"jq {taken}\n"), result.stderr
    assert ("Building libonig" in result.stdout) == bool(taken)
    assert ("cannot fetch the source of jq" in result.stderr) == (not taken)
    assert ("do not release it" in result.stderr) == (taken == "1")
    assert ("gets the newer" in result.stderr) == (int(taken or 0) > int(INSTALLED))
