"""What aasm-oci does to a command line and a config, seen by a runtime that only prints its arguments."""

import json
import os

import pytest

from containers import make_config
from harness import succeeded

ENTER = ["/dev/aasm/bin/aasm-oci", "aasm-enter"]


@pytest.fixture
def config(box):
    box.env["AASM_OCI_RUNTIME"] = str(box.write(box.outside / "runtime", '#!/bin/sh\nprintf "%s\\n" "$@"\n', 0o755))
    box.env["AASM_OCI_POLICY_DIR"] = str(box.policy("filesystem: {}", "policies/default.yaml").parent)
    made = make_config(True)
    made["process"]["args"] = ["sh", "-c", "echo '\x1b\u202e é'"]
    box.write("config.json", json.dumps(made))
    return made


def call(box, *words, **options):
    return box.bare(box.prefix / "bin/aasm-oci", *words, **options)


def run_poststop(box, config):
    """It ends the process that precreate has left for the container."""
    arguments = json.loads(config)["hooks"]["poststop"][-1]["args"][1:]
    succeeded(call(box, *arguments, input=json.dumps({"id": "id", "bundle": "/"})))


def rewritten(box, config):
    box.write("config.json", json.dumps(config))
    succeeded(call(box, "create", "id"))
    return json.loads((box.project / "config.json").read_text())


@pytest.mark.parametrize(
    "line",
    [
        "--version",
        "--root /x --log=/y --log-format json state run",
        "--future-flag kill --all id 9",
        "--systemd-cgroup create --bundle . --pid-file exec --console-socket=/s id",
        "run id -b . -d",
        "exec --help",
    ],
)
def test_every_command_and_flag_is_passed_through(box, config, line):
    assert succeeded(call(box, *line.split())).split() == line.split()
    assert ("aasm-enter" in (box.project / "config.json").read_text()) == (" -b" in line or "create" in line)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_a_config_has_to_be_utf8(box, config, encoding):
    text = json.dumps({"process": {"args": ["true"]}, "note": "é"}, ensure_ascii=False, indent=1).replace("\n", "\r\n")
    path = box.write("config.json", text.encode(encoding))
    refused = call(box, "create", "id")
    assert (refused.returncode, refused.stdout, path.read_bytes()) == (1, "", text.encode(encoding))
    assert str(path) in refused.stderr and "not UTF-8 text; save it as UTF-8" in refused.stderr
    box.write("config.json", text.encode("utf-8-sig"))
    succeeded(call(box, "create", "id"))
    assert json.loads(path.read_text())["note"] == "é"


def test_an_object_with_a_value_does_not_pass_for_a_string(box, config):
    words = [{"value": word} for word in ENTER]
    config["process"]["args"] = [*words, "sh"]
    assert rewritten(box, config)["process"]["args"] == [*ENTER, *words, "sh"]


def test_help_is_ours_and_then_the_runtimes(box, config):
    ours = succeeded(call(box, "--aasm-state-dir=here", "--aasm-help"))
    assert "--aasm-policy-dir=DIR" in ours and succeeded(call(box, "--help")) == f"{ours}\n--help\n"
    assert 'a value follows "="' in call(box, "--aasm-policy-dir", "here", "state", "id").stderr


def test_an_exec_goes_through_the_launcher(box, config):
    words = succeeded(call(box, "exec", "-t", "-e", "A=b", "--user=1", "id", "ls", "-l", "--aasm-x")).split()
    assert words == ["exec", "-t", "-e", "A=b", "--user=1", "id", *ENTER, "ls", "-l", "--aasm-x"]
    for line in (
        "exec --future id ls",
        "--future x run id",
        "exec id",
        "exec id -p file",
        "run --config other id",
        "run --conf=other id",
        "run --bund=other id",
        "run -dbother=x id",
        "run -b=. id",
        "run -bundle . id",
        "exec --proc=file id ls",
        "exec -env id ls x",
        "run -h --help=false id",
        "restore id",
    ):
        result = call(box, *line.split())
        assert (result.returncode, result.stdout) == (1, ""), line


@pytest.mark.parametrize("line", ["run id", "run -d id", "create id"])
def test_the_runtime_gets_both_hooks_and_replaces_aasm_oci_unless_in_the_foreground(box, config, line):
    box.write(box.outside / "runtime", '#!/bin/sh\necho $$ "$@"', 0o755)
    process = box.start(box.prefix / "bin/aasm-oci", *line.split())
    pid, words = process.communicate()[0].split(" ", 1)
    assert (int(pid) == process.pid, words) == (line != "run id", f"{line}\n")
    hooks = json.loads((box.project / "config.json").read_text())["hooks"]
    assert {stage: len(added) for stage, added in hooks.items()} == {"createRuntime": 1, "poststop": 1}


def test_all_else_in_a_config_survives_and_a_second_rewrite_changes_nothing(box, config):
    config["future"] = {"most": 2**64 - 1, "least": -(2**63), "fractions": [0.1, -1e-07, 0], "none": None}
    config["future"]["text"] = "a/\0 \U0001d800\U0010ffff \\ud836\\udc00"
    config["hooks"] = {"createRuntime": [{"path": "/theirs"}]}
    after = rewritten(box, config)
    first = (box.project / "config.json").read_bytes()
    succeeded(call(box, "run", "id"))
    assert (box.project / "config.json").read_bytes() == first
    assert (after["future"], after["process"]["args"]) == (config["future"], ENTER + config["process"]["args"])
    assert after["mounts"][:4] == config["mounts"] and after["hooks"]["createRuntime"][0] == {"path": "/theirs"}
    once = succeeded(call(box, "hook", "precreate", input=json.dumps(config)))
    assert succeeded(call(box, "hook", "precreate", input=once)) == once and "aasm-enter" in once
    run_poststop(box, once)


@pytest.mark.parametrize(
    "theirs, expected",
    [
        ({}, ({"limit": 1 << 30, "swap": 1 << 30}, {"limit": 64}, {"period": 100000, "quota": 150000})),
        (
            {"memory": {"limit": 4096, "swap": -1}, "pids": {"limit": 8}, "cpu": {"period": 10000, "quota": 5000}},
            ({"limit": 4096, "swap": 4096}, {"limit": 8}, {"period": 10000, "quota": 5000}),
        ),
        (
            {"memory": {"limit": 1 << 40}, "pids": {"limit": -1}, "cpu": {"period": 10000, "quota": 90000}},
            ({"limit": 1 << 30, "swap": 1 << 30}, {"limit": 64}, {"period": 10000, "quota": 15000}),
        ),
    ],
)
def test_ceilings_only_tighten(box, config, theirs, expected):
    box.policy("resources: {max_memory_bytes: 1G, max_pids: 64, max_cpus: 1.5}", "policies/default.yaml")
    config["linux"]["resources"] = theirs
    assert rewritten(box, config)["linux"]["resources"] == dict(zip(("memory", "pids", "cpu"), expected))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"annotations": {"io.aasm.policy": "../default"}}, "not a policy's name"),
        ({"annotations": {"io.aasm.policy": ""}}, "not a policy's name"),
        ({"annotations": {"io.aasm.policy": None}}, "not a policy's name"),
        ({"annotations": {"io.aasm.policy": "absent"}}, "absent.yaml"),
        ({"annotations": {"io.aasm.policy": "broken"}}, "broken.yaml:1:1"),
        ({"Process": {"args": ["unconfined"]}}, "write Process as process"),
        ({"proce\u017fs": {"args": ["unconfined"]}}, "as process"),
        ({"process": {"args": ["x"], "arg\u017f": ["unconfined"]}}, "as args"),
        ({"hoo\u212as": {}}, "as hooks"),
        ({"process": {"args": []}}, "no args"),
        ({"mounts": 3}, "mounts is not an array"),
        ('{"process": {}, "process": {}}', "appears twice"),
        *[(f'{{"a": {value}}}', "line 1: ") for value in ("NaN", "-Infinity", "-01", "1.", "1e", '"\t"', -(2**63) - 1)],
        ("[" * 100, "nesting too deep"),
        (" " * (17 << 20), "larger than 16 MiB"),
    ],
    ids=range(21),
)
def test_a_bad_config_stops_the_container_with_the_reason_and_is_left_alone(box, config, change, message):
    box.policy("filesistem: {}", "policies/broken.yaml")
    text = change if isinstance(change, str) else json.dumps(config | change)
    path = box.write("config.json", text)
    result = call(box, "--log", "log", "--log-format", "json", "create", "id")
    assert (result.returncode, result.stdout, path.read_text()) == (1, "", text) and message in result.stderr
    assert message in json.loads((box.project / "log").read_text())["msg"]


@pytest.mark.parametrize(
    "state, message",
    [
        ("", "cut short"),
        ({"id": "a", "bundle": "x", "pid": 1}, "absolute bundle"),
        ({"id": "a", "pid": "1"}, "no pid"),
        ({"id": "a", "pid": 1}, "would not start through aasm"),
    ],
)
def test_a_bad_state_fails_the_hook(box, config, state, message):
    text = state and json.dumps({"bundle": str(box.project), **state})
    result = call(box, "hook", "createRuntime", input=text)
    assert result.returncode == 1 and message in result.stderr


def test_a_pods_holder_is_left_alone_only_under_kubernetes(box, config):
    config["annotations"] = {"io.kubernetes.cri.container-type": "sandbox"}
    path = box.write("config.json", json.dumps(config))
    succeeded(call(box, "--root", "/run/containerd/runc/k8s.io", "create", "id"))
    assert json.loads(path.read_text()) == config
    assert rewritten(box, config)["process"]["args"][:2] == ENTER
    edited = succeeded(call(box, "hook", "precreate", input=json.dumps(config)))
    assert "aasm-enter" in edited
    run_poststop(box, edited)


@pytest.mark.static
def test_init_containers_with_one_process_id_can_share_a_volume(box):
    command = ["unshare", "-Urpf", box.prefix / "bin/aasm-run", "--install-to", box.project / "volume"]
    for _ in range(5):
        assert [process.wait() for process in [box.start(*command) for _ in range(3)]] == [0] * 3
        installed = [path.relative_to(box.project / "volume") for path in box.project.glob("volume/**/*.so")]
        installed += [f"bin/{name}" for name in os.listdir(box.project / "volume/bin")]
        assert len(installed) == 4
        for name in installed:
            assert (box.project / "volume" / name).read_bytes() == (box.prefix / name).read_bytes(), name
