"""Finding, reading and explaining policies."""

import json
import re

import jsonschema
import pytest
import yaml

from harness import REPOSITORY, SECRET, listed, succeeded

SAMPLES = sorted((REPOSITORY / "tests/samples").glob("policy-*.yaml"))


def validate(box, content, *flags):
    return box.bare(box.aasm, "policy", "validate", *flags, box.policy(content))


def show(box, *flags, **options):
    return json.loads(succeeded(box.bare(box.aasm, "policy", "show", "--json", *flags, **options)))


def values(node):
    return [rule["value"] for rule in node["rules"]]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_released_format_validates(box, sample):
    result = validate(box, sample.read_text())
    assert (result.returncode, result.stdout, result.stderr) == (0, f"Policy is valid: {box.base}/policy.yaml\n", "")


@pytest.mark.parametrize(
    "encoding, newline",
    [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")],
)
def test_a_file_reads_the_same_however_it_was_saved(box, encoding, newline):
    text = SAMPLES[0].read_text().replace("~/.nvm", "~/é")
    clean = show(box, "--policy", box.policy(text))
    assert show(box, "--policy", box.policy(text.replace("\n", newline).encode(encoding))) == clean


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "latin-1"])
def test_a_policy_in_another_encoding_is_refused_by_name(box, encoding):
    part = box.policy("filesystem: {read: {deny: [~/é]}}".encode(encoding), "part.yaml")
    for policy in (part, box.policy("include: [part.yaml]")):
        assert re.search(f"{part}:1:\\d+: it is not UTF-8 text; save it as UTF-8", box.refusal("--policy", policy))


def test_a_control_character_is_not_blamed_on_the_encoding(box):
    assert "policy.yaml:1:11: control characters are not allowed; remove" in validate(box, "version: a\x1b").stderr


def test_all_errors_come_at_once_with_position_and_cure(box):
    result = validate(
        box,
        "spec:\n  filesytem: {}\n  syscalls:\n    deny: [ptrac]\n  resources: {max_pids: 0}\n"
        "  syscalls: {}\nnetwork: {}\n",
    )
    lines = sorted(line.removeprefix(f"error: {box.base}/policy.yaml:") for line in result.stderr.splitlines())
    assert (result.returncode, result.stdout, [line.split(": ")[0] for line in lines]) == (
        1,
        "",
        ["2:3", "4:12", "5:25", "6:3", "7:1"],
    )
    for line, cure in zip(lines, ['"filesystem"', '"ptrace"', "from 1", "line 3", 'under "spec"']):
        assert cure in line


def test_a_misspelt_key_refuses_the_run(box):
    assert "policy.yaml:2:3: filesystem.raed: unknown key" in box.refusal(
        "--policy", box.policy("filesystem:\n  raed: {}\n")
    )


@pytest.mark.parametrize(
    "content, limit", [("# " + "x" * (1 << 20), "1 MiB"), ("[" * 500_000, "32 levels")], ids=["size", "depth"]
)
def test_an_oversized_policy_is_refused(box, content, limit):
    assert limit in validate(box, content).stderr


def test_an_endless_file_is_refused(box):
    assert "1 MiB" in box.refusal("--policy", "/dev/zero")


def test_text_from_a_policy_stays_text(box):
    result = validate(box, '"\\e[31mred\\nfake": 1\n')
    assert "\x1b" not in result.stderr and len(result.stderr.splitlines()) == 1
    assert json.loads(validate(box, '"\\e\\"": 1\n', "--json").stdout)["valid"] is False


def test_the_search_order(box):
    def source(*flags, **env):
        return show(box, *flags, env=env)["sources"]

    assert "--profile workspace" in box.refusal(profile=False)
    box.write("policy.yaml", "{}")
    box.write(".aasm/policy.yaml", "{}")
    assert "--profile workspace" in box.refusal(profile=False)
    second, first = (str(box.write(box.home / ".aasm/policies" / name, "{}")) for name in ("b.yaml", "a.yml"))
    assert source() == [first, second]
    default = str(box.write(box.home / ".aasm/policy.yaml", "{}"))
    assert source() == [default]
    assert source(AA_POLICY=first) == [first]
    assert source("--policy", second, AA_POLICY=first) == [second]


def test_a_named_policy_that_is_not_there_refuses(box):
    assert "missing.yaml" in box.refusal("--policy", "missing.yaml")
    assert "missing.yaml" in box.refusal(env={"AA_POLICY": "missing.yaml"})
    assert "no .yaml file" in box.refusal("--policy", box.outside)
    assert "empty" in box.refusal("--policy", box.policy("# nothing\n"))


def test_includes_merge_by_union_and_keep_their_origin(box):
    box.policy(f"filesystem:\n  read:\n    allow: [{box.outside}]\n", "parts/data.yaml")
    policy = box.policy("include: [workspace, parts/data.yaml]\nfilesystem: {read: {allow: [/usr/share]}}")
    origins = {
        rule["value"]: rule["origin"]
        for rule in show(box, "--policy", policy, "--read", "/usr/lib")["filesystem"]["read"]["allow"]["rules"]
    }
    assert origins[str(box.outside)] == f"{box.base}/parts/data.yaml:3:13"
    assert origins["/usr/share"] == f"{policy}:2:29"
    assert origins["/usr/lib"] == "--read" and origins[str(box.project)].startswith("profile workspace:")
    assert re.search(
        r"/usr/share +# .*policy.yaml:2:29", succeeded(box.bare(box.aasm, "policy", "show", "--policy", policy))
    )


@pytest.mark.parametrize(
    "include, message", [("policy.yaml", "includes itself"), ("gone.yaml", "No such file"), ("nope", "workspace")]
)
def test_a_bad_include_names_its_line(box, include, message):
    error = validate(box, f"include:\n- {include}\n").stderr
    assert "policy.yaml:2:3" in error and message in error


@pytest.mark.parametrize(
    "policy, state, requested, scope",
    [
        ("{}", "absent", "not_stated", "whole_domain"),
        ("filesystem: {write: {allow: []}}", "empty", "stated", "whole_domain"),
        ("filesystem: {write: {allow: [/var/tmp]}}", "listed", "stated", "selectors[1]: permit-only:/var/tmp"),
    ],
)
def test_the_three_states_stay_apart_and_all_are_enforced(box, policy, state, requested, scope):
    flags = ["--policy", box.policy(policy)]
    report = box.plan(*flags, profile=False)
    assert show(box, *flags)["filesystem"]["write"]["allow"]["state"] == state
    assert (report["domain.filesystem_write.requested"], report["domain.filesystem_write.state"]) == (
        requested,
        "prevention",
    )
    assert report["domain.filesystem_write.requested_detail"].endswith(f"scope={scope}")


def test_gateway_keys_are_reported_and_do_not_stop_a_launch(box):
    flags = ["--policy", box.policy(SAMPLES[1].read_text())]
    assert [re.split("[: ]", line)[0] for line in listed(box.plan(*flags), "policy.unmapped")] == [
        "approval",
        "approval_timeout_secs",
        "budget",
        "data",
        "schedule",
        "scope",
        "tools",
    ]
    assert box.ok("echo ran", flags=flags) == "ran\n"


def test_a_missing_grant_is_skipped_in_a_policy_and_an_error_in_a_flag(box):
    flags = ["--policy", box.policy("filesystem: {read: {allow: [/no/such]}}")]
    assert "/no/such" in listed(box.plan(*flags), "domain.filesystem_read.policy_gap")[0]
    assert box.ok("echo ran", flags=flags) == "ran\n"
    assert "--read /no/such: No such file" in box.refusal("--read", "/no/such")


def test_init_gives_a_working_policy_and_never_overwrites(box):
    path = box.home / ".aasm/policy.yaml"
    succeeded(box.bare(box.aasm, "policy", "init", path))
    assert path.read_text() == succeeded(box.bare(box.aasm, "policy", "init"))
    box.ok("touch file", profile=False)
    path.write_text("{}")
    assert box.bare(box.aasm, "policy", "init", path).returncode == 1 and path.read_text() == "{}"


def test_show_takes_jq_and_hides_values(box):
    command = [box.aasm, "policy", "show", "--profile", "workspace", "--env", f"NAME={SECRET}"]
    assert succeeded(box.bare(*command, "--jq", ".environment.set.rules[].value")) == "NAME\n"
    assert SECRET not in succeeded(box.bare(*command)) + succeeded(box.bare(*command, "--json"))
    assert values(show(box, "--allow-host", "Example.TEST.")["network"]["allowlist"]) == ["example.test"]
    for bad in (".[", "error(1)", '"x" | halt_error', 'include "x"; .'):
        assert box.bare(*command, "--jq", bad).returncode == 2
    assert box.bare(*command, "--jq", r'"stop\n" | halt_error').stderr.endswith("stop\n")
    assert succeeded(box.bare(*command, "--jq", "1, halt, 2")) == "1\n"


def test_anchors_bare_variables_and_a_schema_key_reach_the_run(box):
    data, secret = box.write(box.home / "data/a", "a\n"), box.write(box.home / "data/b", SECRET)
    box.write(box.home / "part.yaml", "environment: {set: {PART: included}}")
    policy = box.policy(
        "$schema: policy.schema.json\nx-data: &data {allow: [$HOME/data], deny: [$HOME/data/b]}\n"
        "include: [$HOME/part.yaml]\nfilesystem: {read: {<<: *data}}"
    )
    assert box.sh(f"echo $PART; cat {data} {secret}", flags=["--policy", policy]).stdout == "included\na\n"


@pytest.mark.parametrize("flag, before", [("--allow-host", ""), ("--credential", "API_TOKEN@")])
def test_a_url_in_a_flag_gets_the_entry_to_write(box, flag, before):
    result = box.run("true", flags=[flag, f"{before}https://me:{SECRET}@mirror.test:4873/simple"])
    assert result.returncode == 2 and 'write "mirror.test:4873"' in result.stderr and SECRET not in result.stderr


@pytest.fixture
def schema(build):
    return json.loads((build / "share/aasm/policy.schema.json").read_text())


def keys_of(node, path=()):
    node = node.get("items", node)
    for name, member in node.get("properties", {}).items():
        yield (*path, name), member
        yield from keys_of(member, (*path, name))


def test_the_schema_gives_each_key_a_description_and_a_type(schema):
    jsonschema.Draft7Validator.check_schema(schema)
    keys = {".".join(path): key for path, key in keys_of(schema["anyOf"][1]) if path != ("$schema",)}
    lacking = [path for path, key in keys.items() if "description" not in key or not {"type", "enum"} & set(key)]
    assert "spec.filesystem.read.allow" in keys and not lacking, "add them to policy/parse/json_schema/notes.c"


def test_the_schema_takes_every_shipped_policy(box, schema):
    shipped = [*SAMPLES, *REPOSITORY.glob("policy/profiles/*.yaml"), REPOSITORY / "oci/default.yaml"]
    for text in [*(path.read_text() for path in shipped), succeeded(box.bare(box.aasm, "policy", "init"))]:
        jsonschema.validate(yaml.safe_load(text), schema)


def test_the_schema_and_the_parser_agree_on_the_form_of_each_key(box, schema):
    validator, cases = jsonschema.Draft7Validator(schema), {}
    for number, (path, _) in enumerate(keys_of(schema["anyOf"][0])):
        for kind, value in enumerate([None, "word", [], [[]], {}, {"unknown": []}]):
            for name in reversed(path):
                value = {name: value}
            cases[str(box.policy(json.dumps(value), f"cases/{number}-{kind}.yaml"))] = value
    accepted = box.bare(box.aasm, "policy", "validate", *cases).stdout
    valid = {path for path in cases if f"valid: {path}\n" in accepted}
    assert valid and [cases[path] for path in valid if not validator.is_valid(cases[path])] == []
    misshapen = [value for path, value in cases.items() if path not in valid and path.endswith(("-3.yaml", "-5.yaml"))]
    assert misshapen and [value for value in misshapen if validator.is_valid(value)] == []


@pytest.mark.parametrize("spelling", ["True", "TRUE", "False", "FALSE"])
def test_each_of_yamls_spellings_of_a_boolean_is_read(box, spelling):
    def shown(value):
        content = f"include: [workspace]\nfilesystem: {{undoable: {value}}}\nnetwork: {{ask: {value}}}"
        return show(box, "--policy", box.policy(content))

    assert shown(spelling) == shown(spelling.lower()) and shown("true") != shown("false")


def test_a_comment_in_the_style_of_c_is_named(box):
    result = validate(box, '// ours\n{"include":["workspace"]}')
    assert result.returncode == 1 and ":1:1: a comment starts with #" in result.stderr
