"""What each release stored, opened with this build."""

import json
import re

import pytest

from harness import DOMAINS, parse_report, succeeded
from records import log_of
from sample_home import SAMPLES, SampleHome

pytestmark = pytest.mark.parametrize("release", sorted(SAMPLES.glob("[0-9]*")), ids=lambda path: path.name)


@pytest.fixture
def home(box, release):
    made = SampleHome(box)
    for path in (release / "state").rglob("*"):
        if path.is_file():
            box.write(made.path / ".aasm" / path.relative_to(release / "state"), path.read_bytes())
    return made


def test_the_receipt_verifies_and_shows_all_that_it_holds(home, release):
    (path,) = release.glob("state/execution-receipts/*.json")
    stored, events = json.loads(path.read_text()), list(map(json.loads, log_of(path).read_text().splitlines()[1:]))
    assert succeeded(home.aasm("receipt", "verify")).startswith("seal: holds\ndefects: none\nevent log: matches\n")
    assert succeeded(home.aasm("receipt", "list", "--jq", ".[] | .run_id, .program, .exit_code")).split() == [
        stored["body"]["run_id"],
        "sh",
        "3",
    ]
    shown = json.loads(succeeded(home.aasm("receipt", "inspect", "--json")))
    assert {key: shown[key] for key in stored} == stored and shown["events"] == events
    text = succeeded(home.aasm("receipt", "inspect"))
    assert all(words in text for words in (*DOMAINS, "sh, which exited 3", "max_open_files=256", "svc.test"))

    explained = json.loads(succeeded(home.aasm("explain", "--json")))
    grouped = [event for group in explained.values() if isinstance(group, list) for event in group]
    denials = [event for event in events if event["type"] == "denial"]
    assert {event["source"] for event in denials} == {"shim", "proxy", "seccomp"}
    assert all(event in grouped for event in denials)
    text = succeeded(home.aasm("explain"))
    assert all(words in text for words in ("--read /home/user/private", "--allow-host other.test", "refused unshare"))


def test_a_run_finds_its_cache_and_its_tools_state(home):
    script = "cat ~/.cache/notes/index; cat ~/.config/notes/settings ~/.config/notes/history; echo $NOTES_MODE"
    state = "seeded, then edited\nremembered\nsample\n"
    assert succeeded(home.aasm("run", "notes", "-c", script)) == f"cached\n{state}"
    assert len(list((home.path / ".aasm/cache").iterdir())) == 1
    assert succeeded(home.aasm("run", "notes", "-c", script, directory="other")) == state


def files_beneath(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_each_project_gets_its_own_part_of_an_agents_state_and_all_get_the_login(box, home, release, name):
    (state,) = (release / "agents").glob(f"{name}/.*")
    kept = home.path / f".aasm/tools/{name}/{state.name}"
    for path, content in files_beneath(state).items():
        box.write(kept / path, content)
    box.write(home.path / f"bin/{name}", '#!/bin/sh\nexec sh "$@"\n', 0o755)
    found = b""
    for directory, own, other in (("project", "first", "second"), ("other", "second", "first")):
        script = f"find -L ~/{state.name}/ -type f -exec cat {{}} +"
        seen = succeeded(home.aasm("run", name, "-c", script, directory=directory))
        assert f"{own}-prompt" in seen and f"{other}-prompt" not in seen and "dummy-login" not in seen
        tokens = json.loads((home.path / f".aasm/tool-state/{name}/tokens/tokens.json").read_text())
        placeholder = rf'[\w-]*aasm-{tokens["id"]}-(\w+)-placeholder'
        found += re.sub(placeholder, lambda match: tokens[match[1]], seen).encode()
        assert re.search(placeholder, seen)
    for path, content in files_beneath(state).items():
        assert path.endswith(".claude.json") or all(line in found for line in content.splitlines()), path
    assert files_beneath(kept) == files_beneath(state)


def test_each_policy_gives_the_same_rules(home, release):
    for rules in release.glob("*.rules"):
        policy = release / "state/policy.yaml" if rules.stem == "policy" else SAMPLES / f"{rules.stem}.yaml"
        assert home.rules_of(policy) == rules.read_text() != ""


def key_value_keys(text):
    return {re.sub(r"\.\d+", ".N", key) for key in parse_report(text)}


def json_keys(text):
    """Each with the type of its value."""

    def walk(value, path):
        yield path, type(value)
        if isinstance(value, dict):
            for key, member in value.items():
                yield from walk(member, f"{path}.{key}")
        if isinstance(value, list):
            for element in value:
                yield from walk(element, f"{path}.N")

    return set(walk(json.loads(text), ""))


@pytest.mark.parametrize("form, keys_of", [("kv", key_value_keys), ("json", json_keys)], ids=["kv", "json"])
def test_a_report_still_has_every_key(home, release, form, keys_of):
    released = keys_of((release / f"report.{form}").read_text())
    assert len(released) > 100 and released - keys_of(home.run_job(form)) == set()
