"""Patterns in the rules that take them, and in those that do not."""

import pytest

from harness import REFUSED, SECRET, on_native_too

MALFORMED = {
    "**.pem": "write **/*.pem",
    "a**/key": "** has to be a whole component",
    "*.{pem,key}": "write one pattern for each alternative",
    "*.pe?": "only * and ** are wildcards",
    "**/[ab].pem": "only * and ** are wildcards",
    "*/../key": "write where it leads",
    "*/" * 32 + "key": "at most 32 components",
}
each_malformed = pytest.mark.parametrize("pattern", MALFORMED, ids=lambda pattern: pattern[:12])


@each_malformed
@pytest.mark.parametrize("flag", ["--deny", "--unprotect"])
def test_a_malformed_pattern_in_a_flag_names_the_flag_and_the_cure(box, flag, pattern):
    result = box.run("echo", "started", flags=[flag, pattern])
    assert (result.returncode, result.stdout) == (2, "")
    assert flag in result.stderr and MALFORMED[pattern] in result.stderr


@each_malformed
@pytest.mark.parametrize("key", ["read.deny", "write.deny", "write.protect", "write.unprotect"])
def test_a_malformed_pattern_in_a_policy_names_the_line_and_the_cure(box, key, pattern):
    verb, name = key.split(".")
    policy = box.policy(f"filesystem:\n  {verb}:\n    {name}:\n      - '${{WORKDIR}}/{pattern}'\n")
    refusal = box.refusal("--policy", policy)
    assert f"{policy}:4" in refusal and MALFORMED[pattern] in refusal


@on_native_too
def test_a_star_stays_in_one_component_and_two_cross_any_number(box):
    for name in ("top.pem", "a/b/deep.pem", "plain"):
        box.write(name, f"{name}\n")
    for pattern, readable in (("*.pem", ["a/b/deep.pem", "plain"]), ("**/*.pem", ["plain"])):
        assert box.sh("cat top.pem a/b/deep.pem plain", flags=["--deny", pattern]).stdout.split() == readable


def test_a_star_in_the_working_directorys_name_is_no_wildcard(box):
    own, other = (box.write(box.outside / name / "key", SECRET) for name in ("a*", "ab"))
    flags = ["--read", other.parent]
    assert box.run("cat", own, other, flags=flags, cwd=own.parent).stdout == SECRET * 2
    assert box.run("cat", own, other, flags=[*flags, "--deny=key"], cwd=own.parent).stdout == SECRET


@on_native_too
def test_a_deny_of_an_absent_path_says_so_in_one_line(box):
    result = box.run("true", flags=["--deny=.evn"])
    (line,) = result.stderr.splitlines()
    assert result.returncode == 0 and f"--deny {box.project}/.evn: it does not exist" in line
    box.write(".evn", SECRET)
    for denied in (".evn", "**/absent"):
        assert box.run("true", flags=["--deny", denied]).stderr == ""


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_a_flag_that_grants_takes_no_pattern(box, flag):
    box.write(box.outside / "a.txt", SECRET)
    assert "a grant takes no pattern, so name each path" in box.refusal(flag, box.outside / "*.txt")
    literal = box.write(box.outside / "*.txt", "literal")
    assert box.run("cat", literal, box.outside / "a.txt", flags=[flag, literal]).stdout == "literal"


@pytest.mark.parametrize("verb", ["read", "write"])
def test_a_pattern_in_a_policys_grant_grants_nothing_and_is_reported(box, verb):
    file = box.write(box.outside / "a.txt", SECRET)

    def granting(name):
        return ["--policy", box.policy(f"filesystem: {{{verb}: {{allow: ['{box.outside}/{name}']}}}}")]

    result = box.run("cat", file, flags=granting("*.txt"))
    assert (result.returncode, result.stdout) == (1, "") and result.stderr.count("a grant takes no pattern") == 1
    assert f"{box.base}/policy.yaml:1" in result.stderr
    assert box.run("cat", file, flags=granting("a.txt")).stdout == SECRET


def test_unprotect_never_gets_past_the_system_policy(box):
    command = box.command("sh", "-c", "echo x >.envrc", flags=["--unprotect=.envrc"])
    result = box.with_system_policy("include: [workspace]", command)
    assert result.returncode == REFUSED and "filesystem.write.unprotect in /etc/aasm/policy.yaml" in result.stderr
    assert not (box.project / ".envrc").exists()
    assert box.bare(*command).returncode == 0 and (box.project / ".envrc").read_text() == "x\n"
