"""The Debian package and the tarball, away from the checkout."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import REPOSITORY, has_user_namespaces, need_tarball_helpers, succeeded

pytestmark = pytest.mark.static


def check_it_needs_no_library_of_the_hosts(box, root):
    programs = [*root.glob("bin/*"), *root.glob("libexec/aasm/*")]
    assert len(programs) == 11 and not [path for path in programs if b"ld-linux" in path.read_bytes()[:1000]]
    if not has_user_namespaces():
        return
    # A root that holds nothing else.
    alone = ["bwrap", "--ro-bind", root, "/moved", "--proc", "/proc", "--dev", "/dev", "--chdir", "/moved/share"]
    query = ["policy", "show", "--policy", "aasm/oci/default.yaml", "--jq", 'type | sub("^o"; "O")']
    assert succeeded(box.bare(*alone, "/moved/bin/aasm", *query)) == "Object\n"
    assert "has no use by itself" in box.bare(*alone, "/moved/libexec/aasm/aasm-systemd").stderr
    query[-1] = 'import "a" as a {search: "~/b"}; .'
    assert "module not found" in box.bare(*alone, "/moved/bin/aasm", *query).stderr
    shutil.copy(box.prefix / "libexec/aasm/aasm-systemd", root / "dynamic")
    assert "No such file" in box.bare(*alone, "/moved/dynamic").stderr


def copy_of(box, build, *left_out):
    ignore = shutil.ignore_patterns("sanitized", "fuzzing", "unit", "deb", "dist", *left_out)
    return shutil.copytree(build, box.base / "build", symlinks=True, ignore=ignore)


def make(copy, *arguments, **variables):
    command = ["make", "-s", "-C", REPOSITORY, f"BUILD={copy}", *arguments]
    return subprocess.run(command, env={**os.environ, "MAKEFLAGS": "", **variables}, capture_output=True, text=True)


def pack(copy, *arguments, **variables):
    """Packs the programs as they are."""
    built = ["all", *copy.glob("static/*"), *copy.glob("bin/*"), *copy.glob("libexec/aasm/*")]
    return make(copy, *(f"--old-file={name}" for name in built), *arguments, **variables)


def with_programs(box, **scripts):
    """A PATH on which these shell scripts come first."""
    for name, script in scripts.items():
        box.write(box.base / name.replace("_", "-"), f"#!/bin/sh\n{script}\n", 0o755)
    return f"{box.base}:{os.environ['PATH']}"


@pytest.mark.parametrize(
    "target, package", [("dist", "aasm-*.tar.gz"), ("deb", "aasm_*.deb"), ("image", "aasm-image.tar")]
)
def test_a_dynamic_program_is_kept_out_of_a_package(box, build, target, package):
    if target == "dist":
        need_tarball_helpers(build)
    copy = copy_of(box, build, "fuzz", "obj", package)
    succeeded(pack(copy, target))
    (made,) = copy.glob(package)
    shutil.copy(copy / "libexec/aasm/aasm-jq", copy / "bin/aasm")
    os.utime(made, (0, 0))
    assert "bin/aasm is linked dynamically" in pack(copy, target).stderr and not made.exists()
    assert pack(copy, target, PATH=with_programs(box, readelf="exit 127")).returncode and not made.exists()


def test_a_tarball_that_may_hold_older_sources_says_so_in_its_name(box, build):
    need_tarball_helpers(build)
    copy = copy_of(box, build, "fuzz", "obj")
    for opted in "1", "0":
        succeeded(pack(copy, "dist", f"OLDER_SOURCES={opted}"))
        (made,) = copy.glob("aasm-*.tar.gz")
        assert made.name.endswith("-for-tests.tar.gz") == (opted == "1")


@pytest.mark.parametrize("target, outdated", [("deb", ["libc6-dev"]), ("dist", ["libc6-dev", "libssl-dev"])])
def test_packing_warns_of_a_library_that_has_an_update(box, build, target, outdated):
    if target == "dist":
        need_tarball_helpers(build)
    policy = r"""shift; for name; do
        case $name in libc6-dev | libssl-dev) offered=1.10 ;; *) offered=1.1 ;; esac
        printf '%s:\n  Installed: 1.1\n  Candidate: %s\n  Version table:\n' $name $offered
    done"""
    result = pack(copy_of(box, build, "fuzz", "obj"), target, PATH=with_programs(box, apt_cache=policy))
    assert result.returncode == 0
    warned = re.findall(r"warning: (\S+) (\S+) is installed, and apt offers (\S+);", result.stderr)
    assert warned == [(name, "1.1", "1.10") for name in outdated]


def test_the_update_of_a_library_relinks_the_programs(box, build):
    copy = copy_of(box, build, "fuzz")
    programs = [copy / "bin/aasm", copy / "libexec/aasm/aasm-launch"]

    def linked_with(version):
        succeeded(make(copy, *programs, PATH=with_programs(box, dpkg_query=f"echo libc6-dev {version}")))
        return {program.stat().st_mtime_ns for program in programs}

    before = linked_with(1)
    assert linked_with(1) == before
    assert not linked_with(2) & before


def test_a_change_of_static_relinks_the_programs(box, build):
    program = copy_of(box, build, "fuzz") / "bin/aasm"
    for setting in ["STATIC="], []:
        succeeded(make(box.base / "build", program, *setting))
        assert (b"ld-linux" in program.read_bytes()[:1000]) == bool(setting)


@pytest.mark.parametrize("target", ["deb", "dist"])
def test_a_package_runs_the_readmes_first_example(box, build, target):
    if target == "dist":
        need_tarball_helpers(build)
    copy = copy_of(box, build, "fuzz", "obj")
    succeeded(pack(copy, target))
    version = re.fullmatch(r"aasm (\S+) \(\S+\)\n", box.host(f"{box.aasm} --version"))[1]
    if target == "deb":
        (package,) = copy.glob(f"aasm_{version}_*.deb")
        assert re.search(
            "libjq1.*libssl3.*libsystemd0", box.host(f"dpkg-deb -f {package} Depends; dpkg -x {package} {box.outside}")
        )
        root = box.outside / "usr"
    else:
        root = box.outside / "moved"
        box.host(f"tar -xzf {copy}/aasm-{version}-*.tar.gz -C {box.outside}; mv {box.outside}/aasm-* {root}")
        check_it_needs_no_library_of_the_hosts(box, root)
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
    parts = re.findall("_LINK SPDXRef-(.*)", (root / "share/doc/aasm/sbom.spdx").read_text())
    notices = (root / "share/doc/aasm/THIRD-PARTY-NOTICES").read_text()
    assert len(parts) >= 10 and all(f"==== {part} " in notices for part in parts)
    assert all(f"==== {name} ====" in notices for name in re.findall(r"common-licenses/([\w.-]*\w)", notices))
    assert "==== LGPL-2.1 ====" in notices
    built_in = {"jq", "libonig", "systemd", "libcap2", "openssl"}
    assert built_in & set(parts) == (built_in if target == "dist" else set())
    assert target == "deb" or f"==== {(build / 'libraries/jq.version').read_text().strip()} ====" in notices
