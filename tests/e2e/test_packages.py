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


@pytest.mark.parametrize("target", ["deb", "dist"])
def test_a_package_runs_the_readmes_first_example(box, build, target):
    if target == "dist":
        need_tarball_helpers(build)
    copy = shutil.copytree(
        build,
        box.base / "build",
        symlinks=True,
        ignore=shutil.ignore_patterns("sanitized", "fuzz*", "obj", "unit", "deb", "dist"),
    )
    built = [f"--old-file={name}" for name in ("all", *copy.glob("static/*"))]
    make = ["make", "-s", "-C", REPOSITORY, *built, target, f"BUILD={copy}"]
    subprocess.run(make, check=True, env={**os.environ, "MAKEFLAGS": ""}, stdout=subprocess.DEVNULL)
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
