"""The Debian package and the tarball, away from the checkout."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import REPOSITORY, has_user_namespaces, succeeded

pytestmark = pytest.mark.static


def check_it_needs_no_library_of_the_hosts(box, root):
    programs = [path for path in (*root.glob("bin/*"), *root.glob("libexec/aasm/*")) if path.is_file()]
    assert len(programs) == 11 and not [path for path in programs if b"ld-linux" in path.read_bytes()[:1000]]
    if not has_user_namespaces():
        return
    # A root that holds nothing else, with a colon in the path.
    alone = ["bwrap", "--ro-bind", root, "/a:b", "--proc", "/proc", "--dev", "/dev", "--chdir", "/a:b/share"]
    query = ["policy", "show", "--policy", "aasm/oci/default.yaml", "--jq", 'type | sub("^o"; "O")']
    assert succeeded(box.bare(*alone, "/a:b/bin/aasm", *query)) == "Object\n"
    assert "has no use by itself" in box.bare(*alone, "/a:b/libexec/aasm/aasm-systemd").stderr
    control = box.bare(*alone, "/a:b/libexec/aasm/carried/aasm-systemd")
    assert "No such file" in control.stderr
    box.aasm, library = root / "bin/aasm", root / "libexec/aasm/carried/libjq.so.1"
    before = library.read_bytes()
    box.sh(f"echo >>{library}; echo >{root}/share/written", flags=["--write", root])
    assert library.read_bytes() == before and (root / "share/written").exists()


@pytest.mark.parametrize("target", ["deb", "dist"])
def test_a_package_runs_the_readmes_first_example(box, build, target):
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
    assert {"jq", "systemd", "openssl"} & set(parts) == ({"jq", "systemd", "openssl"} if target == "dist" else set())
