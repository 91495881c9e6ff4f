"""Broader tiers bind flags, and one run cannot widen the next."""

import pytest

from harness import REFUSED, SECRET, succeeded


@pytest.fixture
def data(box):
    for name in ("a/file", "a/inner/file", "b/file"):
        box.write(box.outside / name, f"{name}\n")
    return box.outside


def visible(box, *flags):
    return box.sh(
        f"cat {box.outside}/a/file {box.outside}/a/inner/file {box.outside}/b/file", flags=flags, profile=False
    ).stdout.split()


def test_a_directory_of_policies_intersects_by_subtree(box, data):
    box.policy(f"filesystem: {{read: {{allow: [{data}/a]}}}}", "tiers/1.yaml")
    assert visible(box, "--policy", box.base / "tiers") == ["a/file", "a/inner/file"]
    box.policy(f"filesystem: {{read: {{allow: [{data}/a/inner, {data}/b]}}}}", "tiers/2.yaml")
    assert visible(box, "--policy", box.base / "tiers") == ["a/inner/file"]
    assert visible(box, "--policy", box.base / "tiers", "--read", data / "a") == ["a/file", "a/inner/file"]
    assert "tiers/1.yaml" in box.refusal("--policy", box.base / "tiers", "--read", data / "b", profile=False)


def test_a_flag_only_ever_adds(box, data):
    box.policy(f"filesystem: {{read: {{allow: [{data}]}}}}", "tiers/1.yaml")
    box.policy("{}", "tiers/2.yaml")
    assert len(visible(box, "--policy", box.base / "tiers", "--read", data / "b")) == 3


def test_a_symlink_does_not_get_past_a_broader_tier(box, data):
    (data / "a/link").symlink_to(data / "b")
    box.policy(f"filesystem: {{read: {{allow: [{data}/a]}}}}", "tiers/1.yaml")
    narrow = box.policy(f"filesystem: {{read: {{allow: [{data}/a/link]}}}}", "tiers/2.yaml")
    assert visible(box, "--policy", box.base / "tiers") == []
    assert visible(box, "--policy", narrow) == ["b/file"]


@pytest.mark.parametrize(
    "system, flags",
    [
        ("filesystem: {{read: {{deny: [{data}]}}}}", ["--read", "{data}/a"]),
        ("filesystem: {{write: {{allow: [{project}]}}}}", ["--write", "{data}"]),
        ("filesystem: {{read: {{allow: [{project}]}}}}", ["--write", "{data}"]),
        ("filesystem: {{read: {{allow: [{data}]}}}}", []),
        ("capabilities: {{deny: [file_write]}}", ["--write", "{data}"]),
        ("environment: {{allow: [CI]}}", ["--env", "API_TOKEN"]),
        ("environment: {{set: {{TZ: UTC}}}}", ["--env", "TZ=Asia/Tokyo"]),
        ("isolation: {{allow_degraded: []}}", ["--allow-degraded", "resource"]),
        ("{{}}", ["--isolation", "none"]),
    ],
)
def test_a_flag_never_gets_past_the_system_policy(box, data, system, flags):
    command = box.command("echo", "started", flags=[flag.format(data=data) for flag in flags])
    result = box.with_system_policy(system.format(data=data, project=box.project), command)
    assert (result.returncode, result.stdout) == (REFUSED, "") and "/etc/aasm/policy.yaml" in result.stderr
    assert succeeded(box.bare(*command)) == "started\n"


def test_the_system_policy_joins_a_named_one_and_trims_a_profile(box, data):
    box.write("secret", SECRET)
    box.mkdir("build")
    system = f"filesystem: {{read: {{deny: ['${{WORKDIR}}/secret']}}, write: {{allow: [{box.project}/build, {data}]}}}}"
    script = f"cat secret; touch top build/out {data}/out"
    assert (
        box.with_system_policy(
            system, box.command("sh", "-c", script, flags=["--policy", box.policy("include: [workspace]")])
        ).stdout
        == ""
    )
    assert [path.exists() for path in (box.project / "top", box.project / "build/out", data / "out")] == [
        False,
        True,
        False,
    ]


def test_a_broken_system_policy_refuses(box):
    assert box.with_system_policy("filesystem: [", box.command("true")).returncode == REFUSED


def test_a_planted_symlink_is_not_followed_by_the_next_run(box):
    flags = ["--policy", box.policy("filesystem: {read: {allow: ['${WORKDIR}/vendor']}}")]
    box.ok(f"ln -s {box.key.parent} vendor", flags=flags)
    assert "symlink" in box.refusal(*flags)
    assert "symlink" in box.refusal("--write", "vendor")
    box.host("rm vendor; mkdir real; ln -s real vendor")
    box.ok("ls vendor/", flags=flags)


def test_a_planted_symlink_on_path_grants_nothing(box):
    tool = box.write(box.outside / "bin/tool", SECRET, 0o755)
    box.env["PATH"] += f":{box.project}/bin:{box.project}/tools"
    box.ok(f"ln -s {tool.parent} bin; mkdir tools; ln -s {tool} tools/tool")
    assert box.sh(f"cat {tool}").stdout == ""
    assert box.ok(f"cat {tool}", env={"PATH": f"/usr/bin:/bin:{tool.parent}"}) == SECRET


def test_locking_a_directory_does_not_unhide_what_is_in_it(box):
    box.write("config/secret", SECRET)
    flags = ["--deny", "config/secret"]
    box.ok("chmod 0 config", flags=flags)
    assert box.sh("chmod 700 config; cat config/secret", flags=flags).stdout == ""
    assert box.ok("chmod 700 config; cat config/secret") == SECRET


def test_the_policies_in_use_are_protected(box):
    included, policy = box.write("conf/extra.yaml", "{}"), box.write("aasm.yaml", "include: [conf/extra.yaml]")
    script = "echo x >>aasm.yaml; echo x >>conf/extra.yaml; mv conf old; mv aasm.yaml old.yaml"
    box.sh(script, flags=["--policy", policy])
    assert (included.read_text(), policy.read_text()) == ("{}", "include: [conf/extra.yaml]")
    box.discard()
    box.ok(script)
    assert not policy.exists()


def test_our_own_programs_are_protected(box):
    box.host(f"cp -R {box.prefix}/bin {box.prefix}/libexec .")
    script = "rm -f bin/* libexec/aasm/*; mv libexec old"
    original, box.aasm = box.aasm, box.project / "bin/aasm"
    digests = "sha256sum bin/* libexec/aasm/*"
    before = box.host(digests)
    box.sh(script)
    assert box.host(digests) == before
    box.aasm = original
    box.discard()
    box.ok(script)
    assert not list(box.project.glob("bin/*"))


@pytest.mark.parametrize("state", [None, "home/project/state"])
def test_the_state_directory_is_never_visible(box, state):
    env = {"AASM_STATE_DIR": state and str(box.base / state)}
    directory = box.base / state if state else box.home / ".aasm"
    script = f"ls {directory}/cache; touch {directory}/policy.yaml; mv {directory} {directory}.old"
    assert box.sh(script, flags=["--write", box.home], env=env).stdout == ""
    assert {path.name for path in directory.iterdir()} == {
        "cache",
        "execution-receipts",
        "guard.lock",
        "latest",
        "running",
    }
    assert "state directory" in box.refusal("--read", directory, env=env)


@pytest.mark.parametrize("name", [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".config/gh/hosts.yml"])
def test_a_credential_store_stays_hidden_until_it_is_named(box, name):
    path, sibling = box.write(box.home / name, SECRET), box.write(box.home / ".ssh/other", SECRET)
    broad = ["--write", box.home]
    assert box.sh(f"cat {path}; echo x >>{path}", flags=broad).stdout == ""
    assert box.sh(f"cat {path} {sibling}; echo x >>{path}", flags=[*broad, "--read", path]).stdout == SECRET
    assert path.read_text() == SECRET


def test_a_credential_store_that_links_into_the_project_is_hidden_there(box):
    box.write("aws/credentials", SECRET)
    assert box.ok("cat aws/credentials") == SECRET
    (box.home / ".aws").symlink_to(box.project / "aws")
    assert box.sh("cat aws/credentials").stdout == ""


def test_the_workspace_is_never_a_whole_home_or_a_credential_store(box):
    for directory in (box.home, box.base, "/"):
        assert "whole home" in box.refusal(cwd=directory)
    assert "store" in box.refusal(cwd=box.key.parent)
    assert box.ok("pwd", cwd=box.home, flags=["--workdir", "project"]) == f"{box.project}\n"


@pytest.mark.parametrize(
    "plant", ["ln -s {target} out/report", "rmdir out; ln -s {target.parent} out", "mkfifo out/report"]
)
def test_the_report_is_not_written_through_what_the_sandbox_left(box, plant):
    target = box.write(box.outside / "report", "original")
    box.mkdir("out")
    result = box.sh(plant.format(target=target), flags=["--report", "out/report"])
    assert target.read_text() == "original"
    assert "symlink" in result.stderr or "stage=post_run" in (box.project / "out/report").read_text()


def test_a_proc_mounted_inside_a_grant_is_hidden(box):
    box.mkdir("chroot/proc")
    mount = "mount --rbind /proc chroot/proc"
    assert box.with_private_mounts(mount, box.command("cat", "chroot/proc/1/cmdline")).stdout == ""
    assert box.with_private_mounts(mount, ["cat", "chroot/proc/1/cmdline"]).stdout != ""


@pytest.mark.parametrize("key", ["deny", "protect"])
def test_a_read_grant_of_a_write_denied_path_does_not_unpin_it(box, key):
    file = box.write("conf/prod/file", "original")
    flags = ["--read", file.parent, "--policy", box.policy(f"filesystem: {{write: {{{key}: [{file.parent}]}}}}")]
    script = "mv conf old && mkdir -p conf/prod && echo changed >conf/prod/file"
    box.sh(script, flags=flags)
    assert file.read_text() == "original"
    box.ok(script)
    assert file.read_text() == "changed\n"


def test_a_planted_symlink_does_not_name_a_credential_store(box):
    (box.home / "notes").symlink_to(".ssh")
    assert box.sh(f"cat {box.key}", flags=["--write", box.home, "--read", box.home / "notes"]).stdout == ""
    assert box.ok(f"cat {box.key}", flags=["--write", box.home, "--read", box.key.parent]) == SECRET


def test_a_planted_symlink_does_not_move_the_workspace(box):
    (box.project / "sub").symlink_to(box.outside)
    assert "--workdir" in box.refusal("--write", ".", "--workdir", "sub")
    assert box.ok("pwd", flags=["--workdir", "sub"]) == f"{box.outside}\n"


@pytest.mark.parametrize("planted", ["lib", "bin"])
def test_a_link_planted_in_another_projects_toolchain_grants_nothing(box, planted):
    secret = box.write(box.outside / "secret", SECRET)
    box.mkdir(box.home / "other/.venv" / ("bin" if planted == "lib" else ""))
    (box.home / "other/.venv" / planted).symlink_to(box.outside)
    assert box.sh(f"cat {secret}", env={"PATH": f"{box.home}/other/.venv/bin:/usr/bin:/bin"}).stdout == ""
    assert box.ok(f"cat {secret}", env={"PATH": f"{box.outside}:/usr/bin:/bin"}) == SECRET


def test_a_policy_read_through_a_descriptor_is_protected(box):
    policy = box.write("aasm.yaml", "{}")
    command = box.command("sh", "-c", "echo x >>aasm.yaml", flags=["--policy", "/dev/fd/3"])
    assert "held for review: aasm.yaml" in box.bare("sh", "-c", 'exec "$@" 3<aasm.yaml', "sh", *command).stderr
    assert policy.read_text() == "{}"
    box.discard()
    assert succeeded(box.bare("sh", "-c", 'echo {} | "$@" 3<&0', "sh", *command)) == ""
    assert policy.read_text() == "{}x\n"


def test_a_descriptor_of_a_protected_file_refuses(box):
    with open(box.write(".envrc", "")) as protected, open(box.write("plain", "text")) as plain:
        assert "pipe it in" in box.refusal(stdin=protected)
        assert box.ok("cat", stdin=plain) == "text"


def test_the_report_is_not_redirected_onto_a_protected_file(box):
    protected = box.write(".vscode/report", "original")
    box.mkdir("out")
    assert "symlink" in box.sh("rmdir out; ln -s .vscode out", flags=["--report", "out/report"]).stderr
    assert protected.read_text() == "original"
