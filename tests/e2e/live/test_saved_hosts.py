"""aasm allow --save keeps a host for the project's later runs."""

import pytest

from harness import on_native_too, succeeded
from live import Job


def aasm(box, *arguments, **options):
    return box.bare(box.aasm, *arguments, **options)


def reaches(box, server, **options):
    result = box.python(f"print(exchange('svc.test', {server.port}, b'hello'))", **options)
    return succeeded(result) == "hello\n", result.stderr


@on_native_too
def test_later_runs_in_the_project_have_it_until_it_is_revoked(box, lab):
    server = lab.serve()
    assert not reaches(box, server)[0] and "add --save" in aasm(box, "allow", "svc.test").stderr
    succeeded(aasm(box, "allow", "--save", "SVC.test."))
    assert reaches(box, server)[0] and not list(box.project.iterdir())
    assert not reaches(box, server, flags=["--workdir", box.outside])[0]
    assert not reaches(box, server, flags=["--no-proxy"])[0]
    assert "svc.test # aasm allow --save" in " ".join(
        succeeded(aasm(box, "policy", "show", "--profile=workspace")).split()
    )
    assert "still have the saved svc.test" in aasm(box, "revoke", "svc.test:1").stderr
    succeeded(aasm(box, "revoke", "*.test"))
    assert not reaches(box, server)[0] and "is not saved" in aasm(box, "revoke", "svc.test").stderr


@pytest.mark.parametrize(
    "broader",
    [
        "network: {allowlist: [other.test]}",
        "network: {allowlist: ['*'], denylist: [svc.test]}",
        "capabilities: {deny: [network_outbound]}",
    ],
)
def test_a_broader_tier_binds_it_and_the_run_still_starts(box, lab, broader):
    succeeded(aasm(box, "allow", "--save", "svc.test"))
    tiers = ["--policy", box.policy(broader, "broader.yaml"), "--policy", box.policy("network: {allowlist: []}")]
    reached, said = reaches(box, lab.serve(), flags=tiers)
    assert not reached and "a saved host is left out: svc.test is forbidden by" in said


def test_revoke_forgets_a_host_that_the_present_run_does_not_have(box):
    succeeded(aasm(box, "allow", "--save", "svc.test"))
    job = Job(box, "--no-proxy")
    assert "no longer saved" in succeeded(aasm(box, "revoke", "svc.test"))
    assert aasm(box, "revoke", "svc.test").returncode == 1 and job.end() == 0


@on_native_too
def test_no_job_can_save_one(box, lab):
    succeeded(aasm(box, "allow", "--save", "other.test"))
    (saved,) = box.home.glob(".aasm/saved-hosts/*")
    script = (
        f"echo svc.test >>{saved}; mv ~/.aasm ~/old; AASM_STATE_DIR={saved.parents[1]} {box.aasm} allow --save svc.test"
    )
    box.sh(script, flags=["--write", box.base, "--read", box.prefix])
    assert saved.read_text() == "other.test\n" and not reaches(box, lab.serve())[0]
    box.host(f"printf '\\357\\273\\277not a host\\r\\nsvc.test \\r\\n' >{saved}")
    reached, said = reaches(box, lab.serve())
    assert reached and "a saved host is left out" in said


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["allow"], "write: aasm allow HOST"),
        (["allow", "--save", "a.test", "https://b.test/x"], "b.test"),
        (["allow", "--save", "--for=1m", "a.test"], "contradict"),
        (["allow", "--for=0", "a.test"], "give a time"),
        (["publish", "http"], "http: "),
    ],
)
def test_bad_words_change_nothing(box, arguments, words):
    result = aasm(box, *arguments)
    assert result.returncode == 2 and words in result.stderr and not (box.home / ".aasm").exists()
