"""The Debian package. It is only ever unpacked, and its scripts run in a mount namespace of their own."""

import os
import re

import pytest

from containers import Runtime
from harness import SECRET, succeeded, wait_for
from lab import web
from packages import static_programs

pytestmark = pytest.mark.static
PROFILE = "/usr/share/aasm/apparmor/aasm"
LOAD = "-r -T -W /etc/apparmor.d/aasm"


def test_lintian_has_no_error_and_no_warning(box, packaged, needs):
    needs("lintian")
    assert succeeded(box.bare("lintian", "--fail-on", "error,warning", packaged("deb"))) == ""


def test_only_programs_for_other_images_are_static_and_the_control_file_names_their_sources(box, packaged, unpacked):
    root, package = unpacked("deb"), packaged("deb")
    launchers = {path.name for path in root.glob("libexec/aasm/aasm-launch*")}
    assert launchers and static_programs(root) == {"aasm-oci", "aasm-run", "aasm-guest", *launchers}
    depends = box.host(f"dpkg-deb -f {package} Depends")
    libraries = ("libc6", "ares", "libmnl", "libssl", "libseccomp", "libjq", "libgit2", "libsystemd")
    assert all(name in depends for name in libraries)
    sbom = (root / "share/doc/aasm/sbom.spdx").read_text()
    parts = re.findall("PackageName: (.*)\n.*\nPackageVersion: (.*)", sbom)[1:]
    assert parts and re.findall(r"(\S+) \(= (\S+)\)", box.host(f"dpkg-deb -f {package} Built-Using")) == parts


@pytest.fixture
def runc(box, lab, needs, unpacked):
    """The container's root holds a static busybox, and no C library."""
    needs("runc", "busybox")
    made = Runtime(box, "runc")
    assert not list(made.bundle.glob("rootfs/**/lib*"))
    box.prefix = unpacked("deb")
    box.aasm = box.prefix / "bin/aasm"
    yield made
    made.call("delete", "--force", made.name, confined=False)
    wait_for(lambda: not made.processes())


def test_its_aasm_oci_confines_a_container_without_glibc(runc, lab):
    served = lab.serve(web)
    runc.policy("network: {allowlist: [svc.test]}")
    result = runc.sh(f"cat /data/public /data/secret; wget -qO/dev/null http://svc.test:{served.port}")
    assert (succeeded(result), served.connections, len(runc.receipts())) == ("public\n", 1, 1)
    assert SECRET in runc.sh("cat /data/secret", confined=False).stdout


def test_its_aasm_run_installs_a_runner_that_works_without_glibc(box, runc):
    succeeded(box.bare(box.prefix / "bin/aasm-run", "--install-to", runc.bundle / "rootfs/aasm"))
    runc.config["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
    runc.config["process"]["env"].append("AASM_STATE_DIR=/tmp/receipts")
    run = ["/aasm/bin/aasm-run", "--isolation-backend=aasm-native", "--read=/data/public"]
    result = runc.run(*run, "cat", "/data/public", "/data/secret", confined=False)
    assert result.stdout == "public\n", result.stderr


class System:
    """An /etc and a /usr/share that hold only AppArmor's files, with mocks of its two programs."""

    def __init__(self, box, package, root):
        self.box, self.root = box, root
        self.link = box.mkdir(box.base / "etc/apparmor.d") / "aasm"
        self.log = box.write(box.outside / "log", "")
        box.host(f"dpkg-deb --control {package} {box.base}/control")
        self.set_up()

    def set_up(self, enabled=True, accepts=True):
        parser = f"""case $1 in
            --skip-kernel-load) {'grep -q userns "$3"' if accepts else "false"} ;;
            *) echo "$*" >>{self.log} ;;
            esac"""
        for name, script in (("apparmor_parser", parser), ("aa-enabled", f"exit {int(not enabled)}")):
            self.box.write(self.box.outside / "bin" / name, f"#!/bin/sh\n{script}\n", 0o755)

    def run(self, script, action):
        """Returns the calls that would have loaded a profile."""
        self.log.write_text("")
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", self.box.base, self.box.base]
        mounts += ["--bind", self.link.parents[1], "/etc", "--ro-bind", self.root / "share", "/usr/share"]
        env = {"PATH": f"{self.box.outside}/bin:/usr/bin:/bin"}
        succeeded(self.box.bare("bwrap", *mounts, self.box.base / "control" / script, action, env=env))
        return self.log.read_text().splitlines()


@pytest.fixture
def system(box, packaged, unpacked, needs):
    needs("bwrap")
    return System(box, packaged("deb"), unpacked("deb"))


def test_the_profile_is_loaded_on_install_and_on_upgrade_and_goes_with_the_package(system):
    assert "profile aasm /usr/libexec/aasm/" in (system.root / "share/aasm/apparmor/aasm").read_text()
    assert system.run("postinst", "configure") == [LOAD] and os.readlink(system.link) == PROFILE
    assert system.run("postrm", "upgrade") == [] and system.link.is_symlink()
    assert system.run("postinst", "configure") == [LOAD]
    assert system.run("postrm", "remove") == [] and not system.link.is_symlink()
    assert system.run("postrm", "purge") == [] and not list(system.link.parent.glob("**/aasm"))


def test_where_apparmor_is_off_the_profile_is_installed_but_not_loaded(system):
    system.set_up(enabled=False)
    assert system.run("postinst", "configure") == [] and system.link.is_symlink()


def test_a_parser_that_rejects_the_profile_does_not_get_it(system):
    system.set_up(accepts=False)
    assert system.run("postinst", "configure") == [] and not list(system.link.parent.iterdir())


def test_a_system_without_apparmor_is_left_alone(system):
    system.link.parent.rmdir()
    assert system.run("postinst", "configure") == [] and not system.link.parent.exists()


def test_an_administrators_own_profile_is_kept(box, system):
    box.write(system.link, "# mine\n")
    assert system.run("postinst", "configure") == [LOAD]
    for action in ("remove", "purge"):
        system.run("postrm", action)
    assert system.link.read_text() == "# mine\n"
