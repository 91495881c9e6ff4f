"""What the Debian package and the tarball have in common, and the tarball's libraries."""

import json
import re
import shlex

import pytest

from harness import NATIVE, REPOSITORY, succeeded
from packages import executables, needed_libraries, static_programs

pytestmark = pytest.mark.static
ALWAYS_DYNAMIC = {"aa-proxy", "aa-proxy-tls", "aasm-netns", "aasm-jq", "aasm-git", "aasm-sign", "aasm-systemd"}


@pytest.fixture(params=["deb", "dist"])
def root(request, unpacked):
    return unpacked(request.param)


def test_a_package_runs_the_readmes_first_example(box, root):
    demo = box.write(box.base / "demo", (REPOSITORY / "scripts/demo").read_text(), 0o755)
    assert "allowed: the job built the project" in box.host(shlex.join([str(demo), str(root / "bin/aasm")]))
    box.aasm = root / "bin/aasm"
    assert succeeded(box.sh("echo $API_TOKEN", flags=["--credential=API_TOKEN@a.test"])).startswith("aasm-")
    assert succeeded(box.bare(box.aasm, "doctor", "--jq", 'type | sub("^o"; "O")')) == "Object\n"


def test_a_package_is_named_for_its_version_and_holds_the_manual(box, root):
    version = re.fullmatch(r"aasm (\S+) \(\S+\)\n", box.host(f"{root}/bin/aasm --version"))[1]
    assert list(box.base.glob(f"aasm[-_]{version}[-_]*"))
    patterns = ["man/man1/aasm.1*", "bash-completion/*/aasm", "zsh/*/_aasm", "aasm/hooks.d/*", "aasm/apparmor/aasm"]
    patterns.append("aasm/policy.schema.json")
    assert [pattern for pattern in patterns if not list(root.glob(f"share/{pattern}"))] == []
    pages = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *REPOSITORY.glob("docs/**/*.md")]
    assert [page for page in pages if not (root / "share/doc/aasm" / page.relative_to(REPOSITORY)).exists()] == []


def test_the_sbom_and_the_notices_describe_the_programs(root):
    parts = set(re.findall("STATIC_LINK SPDXRef-(.*)", (root / "share/doc/aasm/sbom.spdx").read_text()))
    notices = (root / "share/doc/aasm/THIRD-PARTY-NOTICES").read_text()
    assert {"glibc", "libcap-ng", "libseccomp", "libyaml"} <= parts and not parts & {"openssl", "c-ares", "libmnl"}
    assert set(re.findall(r"^==== (\S+) \S+ ====$", notices, re.MULTILINE)) == parts
    assert all(f"==== {name} ====" in notices for name in re.findall(r"common-licenses/([\w.-]*\w)", notices))
    assert "==== LGPL-2.1 ====" in notices
    for program in executables(root):
        stated = re.findall(rf"^  {program.relative_to(root)}: (.*)", notices, re.MULTILINE)
        assert " ".join(stated).split() == needed_libraries(program)


def test_the_tarball_is_static_where_it_can_be_and_its_manual_names_the_other_libraries(box, unpacked):
    root = unpacked("dist")
    assert {path.name for path in executables(root)} - static_programs(root) == ALWAYS_DYNAMIC
    page = (root / "share/doc/aasm/docs/hosts.md").read_text()
    assert [name for path in executables(root) for name in needed_libraries(path) if f"`{name}`" not in page] == []
    alone = ["bwrap", "--ro-bind", root, "/moved", "--proc", "/proc", "--dev", "/dev", "--chdir", "/moved/share"]
    shown = box.bare(*alone, "/moved/bin/aasm", "policy", "show", "--policy", "aasm/oci/default.yaml", "--json")
    assert json.loads(succeeded(shown))


@pytest.mark.parametrize(
    "program, library, flags",
    [
        ("bin/aa-proxy", "libmnl.so.0", ["--allow-host=a.test"]),
        ("bin/aa-proxy", "libmnl.so.0", ["--allow-host=a.test", f"--isolation-backend={NATIVE}"]),
        ("libexec/aasm/aasm-netns", "libnl-3.so.200", ["--allow-host=a.test", "--isolation-backend=aasm-ns"]),
        ("libexec/aasm/aa-proxy-tls", "libssl.so.3", ["--credential=API_TOKEN@a.test"]),
        ("libexec/aasm/aasm-jq", "libjq.so.1", ["--dry-run", "--jq=type"]),
    ],
)
def test_a_missing_library_is_named_and_stops_only_the_runs_that_need_it(box, unpacked, program, library, flags):
    root = unpacked("dist")
    box.aasm, absent = root / "bin/aasm", library.replace("lib", "not")
    succeeded(box.run("true", flags=flags))
    (root / program).write_bytes((root / program).read_bytes().replace(library.encode(), absent.encode()))
    result = box.run("echo", "started", flags=flags)
    assert result.returncode and result.stdout == "" and f"{absent}: cannot open shared object" in result.stderr
    assert box.ok("echo started") == "started\n"
