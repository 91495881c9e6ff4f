"""Which sources go into the tarball. A real apt reads mirrors that are local directories."""

import hashlib
import os
import platform
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import REPOSITORY

RELEASE = platform.freedesktop_os_release()
CODENAME = RELEASE.get("VERSION_CODENAME")
INSTALLED = "2"
pytestmark = [pytest.mark.static, pytest.mark.skipif(RELEASE["ID"] != "debian", reason="these suites are Debian's")]


def checksums(*files):
    lines = (f" {hashlib.sha256(file.read_bytes()).hexdigest()} {file.stat().st_size} {file.name}\n" for file in files)
    return "Checksums-Sha256:\n" + "".join(lines)


def add_source(box, mirror, name, offer, origin):
    """Returns its entry for the index. dpkg's own tools would take longer than the rest of a test."""
    version = offer.rstrip("!")
    debian = mirror / f"{name}-{version}/debian"
    box.write(debian / "copyright", f"{origin} {version}")
    signed = " -- Test <test@example.test>  Thu, 01 Jan 2026 00:00:00 +0000\n"
    box.write(debian / "changelog", f"{name} ({version}) unstable; urgency=low\n\n  * Test.\n\n{signed}")
    archive, dsc = mirror / f"{name}_{version}.tar.gz", mirror / f"{name}_{version}.dsc"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(debian.parent, debian.parent.name)
    fields = f"Format: 3.0 (native)\nBinary: {name}\nVersion: {version}\n"
    files = f"Files:\n {hashlib.md5(archive.read_bytes()).hexdigest()} {archive.stat().st_size} {archive.name}\n"
    box.write(dsc, f"Source: {name}\n{fields}{files}{checksums(archive)}")
    entry = f"Package: {name}\n{fields}Directory: {mirror.name}\n{checksums(dsc, archive)}\n"
    if offer.endswith("!"):
        archive.unlink()
        dsc.unlink()
    return entry


def publish(box, suite, offers, origin="Debian", site="mirrors"):
    """`offers` holds each source's versions. One that ends in "!" is listed, but its files are missing."""
    # apt does not load an empty index.
    sources = [(name, offer) for name, versions in {"other": "1", **offers}.items() for offer in versions.split()]
    index = "".join(add_source(box, box.base / site / suite, name, offer, origin) for name, offer in sources)
    listing = box.base / site / "dists" / suite
    box.write(listing / "main/source/Sources", index)
    digest = f"{hashlib.sha256(index.encode()).hexdigest()} {len(index)} main/source/Sources"
    head = f"Origin: {origin}\nSuite: {suite}\nDate: Thu, 01 Jan 2026 00:00:00 UTC"
    box.write(listing / "Release", f"{head}\nSHA256:\n {digest}\n")


def publish_jq(box, main, security, stable, stable_security):
    publish(box, CODENAME, {"libonig": INSTALLED, "systemd": INSTALLED, "jq": main})
    for suite, offer in (f"{CODENAME}-security", security), ("stable", stable), ("stable-security", stable_security):
        publish(box, suite, {"jq": offer} if offer else {})


def fetch(box, opted="", also="", trust="trusted=yes", first=""):
    """Returns the version of jq that was taken, and the messages. The sources hold nothing that could be built."""
    mirror = f"[{trust}] copy:{box.base}/mirrors"
    lines = f"{first}deb {mirror} {CODENAME} main\ndeb-src {mirror} {CODENAME}-security main\n"
    listed = box.write(box.base / "sources.list", lines + (also and f"deb {mirror} {also} main\n"))
    config = f"""Dir::Etc::sourcelist "{listed}"; Dir::Etc::sourceparts "{box.base}/none";
        APT::Get::AllowUnauthenticated "true";"""
    box.write(box.base / "stand-ins/dpkg-query", f"#!/bin/sh\necho {INSTALLED}\n", 0o755)
    env = {
        "PATH": f"{box.base}/stand-ins:{os.environ['PATH']}",
        "APT_CONFIG": box.write(box.base / "apt.conf", config),
        "OLDER_SOURCES": opted,
    }
    out = Path(tempfile.mkdtemp(dir=box.base))
    result = subprocess.run([REPOSITORY / "scripts/build-libraries", out], env=env, capture_output=True, text=True)
    taken = (out / "jq.version").read_text().split()[1] if (out / "jq.version").exists() else None
    if taken:
        assert (out / "jq.copyright").read_text() == f"Debian {taken}"
    assert ("Building libonig" in result.stdout) == bool(taken) != ("cannot fetch" in result.stderr), result.stderr
    return taken, result.stderr + (out / "warnings").read_text()


@pytest.mark.parametrize(
    "main, security, stable, stable_security, opted, taken",
    [
        ("1", "2", "3", None, "", "2"),
        ("2", "3", None, None, "", "2"),
        ("2 3", None, None, None, "", "2"),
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
    publish_jq(box, main, security, stable, stable_security)
    version, said = fetch(box, opted)
    assert version == taken, said
    assert ("do not release it" in said) == (taken == "1")
    assert ("has the newer" in said) == (int(taken or 0) > int(INSTALLED))
    assert ("OLDER_SOURCES=1 takes one" in said) == (not taken and opted != "1")


@pytest.mark.parametrize(
    "damaged", ["stable/Release", "stable-security/Release", "stable-security/main/source/Sources"]
)
def test_no_version_counts_as_the_newest_while_an_index_is_missing(box, damaged):
    publish_jq(box, "1", "2!", "3", "4")
    assert fetch(box)[0] == "4"
    box.write(box.base / "mirrors/dists" / damaged, "damaged")
    version, said = fetch(box)
    assert version is None and "stable-security is not listed" in said


@pytest.mark.parametrize(
    "suite, origin, taken", [("updates", "Debian", "99"), ("updates", "Vendor", "3"), ("backports", "Debian", "3")]
)
def test_a_newer_source_comes_only_from_the_distributions_release(box, suite, origin, taken):
    publish_jq(box, "2!", "3", None, None)
    publish(box, f"{CODENAME}-{suite}", {"jq": "99"}, origin)
    assert fetch(box, also=f"{CODENAME}-{suite}")[0] == taken


@pytest.mark.parametrize("own, taken", [("3", "3"), ("3!", None)])
def test_a_vendors_suite_does_not_stand_in_with_the_same_version(box, own, taken):
    publish_jq(box, "2!", own, None, None)
    publish(box, "vendor", {"jq": "3"}, "Vendor")
    assert fetch(box, also="vendor")[0] == taken


@pytest.mark.parametrize("own, vendors, taken", [("3", "3", "3"), ("3", "9", "3"), ("3!", "3", None)])
def test_a_vendors_suite_does_not_stand_in_with_the_same_name(box, own, vendors, taken):
    publish_jq(box, own, "2!", None, None)
    publish(box, CODENAME, {"jq": vendors}, "Vendor", "vendor")
    assert fetch(box, first=f"deb [trusted=yes] copy:{box.base}/vendor {CODENAME} main\n")[0] == taken


def test_a_source_that_is_unsigned_or_altered_is_refused(box):
    publish_jq(box, "2", None, None, None)
    assert fetch(box)[0] == "2"
    assert fetch(box, "1", trust="allow-insecure=yes")[0] is None
    archive = box.base / "mirrors" / CODENAME / "jq_2.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-1] + b"\1")
    version, said = fetch(box, "1")
    assert version is None and "Hash Sum mismatch" in said
