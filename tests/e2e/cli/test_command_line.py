"""The commands' grammar, and what they print."""

import json
import re
import subprocess

import pytest

from harness import DOMAINS, REPOSITORY, SECRET, listed, parse_report, processes_with, succeeded

FIRST_KEYS = [
    "schema",
    "stage",
    "posture",
    "posture_detail",
    "least_authority",
    "agent_id",
    "team_id",
    "lineage_depth",
    "session_id",
    "trace_id",
    "target_program",
    "target_arg_count",
    "backend_selected",
    "backend_id",
]


@pytest.mark.parametrize(
    "form",
    [
        "aasm run --profile workspace exec --",
        "aasm run exec --profile=workspace --",
        "aasm run exec --profile workspace",
        "aasm-run --profile workspace",
        "aasm-run --profile workspace --isolation process --no-proxy --trace off --",
    ],
)
def test_each_form_passes_arguments_untouched(box, form):
    program, *flags = form.split()
    assert (
        succeeded(box.bare(box.prefix / "bin" / program, *flags, "printf", "[%s]", "--help", "", "a b", "--"))
        == "[--help][][a b][--]"
    )


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "--help"),
        ("rnu", '"run"'),
        ("make test", "aasm run --profile workspace exec -- make"),
        ("claude", "aasm run claude"),
        ("zzz", "aasm --help lists them"),
        ("receipt inspekt", '"inspect"'),
        ("policy shw", '"show"'),
        ("run --verbose exec -- true", "--verbose; --help lists"),
        ("run", "exec"),
        ("run make", "exec"),
        ("run exec", "no program"),
        ("run --profil x exec -- true", "--profile"),
        ("run exec --read", "needs a value"),
        ("run --quiet=1 exec -- true", "no value"),
        ("run --isolation proces exec -- true", '"process"'),
        ("run --max-pids 0 exec -- true", "from 1"),
        ("run --max-memory-bytes 99999999999999999999 exec -- true", "size"),
        ("run --allow-degraded all exec -- true", "resource"),
        ("run --user root exec -- true", "UID"),
        ("run --deny **.pem exec -- true", "**/*.pem"),
        ("run --jq .[ exec -- true", "--jq"),
        ("policy", "validate"),
        ("policy validate", "FILE"),
        ("doctor now", "no arguments"),
    ],
)
def test_a_usage_error_exits_2_and_names_the_cure(box, arguments, message):
    result = box.bare(box.aasm, *arguments.split())
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_the_manual_lists_every_option_in_the_help(box):
    options = set(re.findall(r"^  (--[a-z-]+)", succeeded(box.bare(box.aasm, "run", "--help")), re.M))
    manual = set(re.findall(r"--[a-z-]+", (REPOSITORY / "docs/command-line.md").read_text()))
    assert len(options) > 30 and options - manual == set()
    assert succeeded(box.bare(box.prefix / "bin/aasm-run", "--help")) == succeeded(box.bare(box.aasm, "run", "-h"))


def test_a_dry_run_prints_the_table_and_the_block_and_changes_nothing(box):
    before = sorted(box.base.rglob("*"))
    result = box.run(
        "touch", "file", flags=["--dry-run", "--agent-id", "a\nposture=x", "--team-id", "t", "--root-agent", "r"]
    )
    table = succeeded(result).split("schema=")[0]
    report = parse_report(result.stdout)
    assert all(re.search(f"^{domain} ", table, re.M) for domain in DOMAINS)
    assert list(report)[: len(FIRST_KEYS)] == FIRST_KEYS
    assert [key.split(".")[1] for key in report if key.endswith(".claim")] == DOMAINS
    assert [
        report[key] for key in ("stage", "posture", "agent_id", "lineage_depth", "backend_id", "domain.ipc.claim")
    ] == ["pre_launch", "ready", "a posture=x", "1", "aasm-ns", "planned"]
    assert any("baseline" in text for text in listed(report, "limitation", "detail"))
    assert (sorted(box.base.rglob("*")), result.stderr) == (before, "")


def test_json_holds_the_same_as_the_block(box):
    def flatten(node, path):
        if not isinstance(node, (dict, list)):
            return {".".join(path): node if isinstance(node, str) else json.dumps(node)}
        members = node.items() if isinstance(node, dict) else enumerate(node)
        return {key: value for name, child in members for key, value in flatten(child, [*path, str(name)]).items()}

    block = box.plan()
    nested = flatten(json.loads(succeeded(box.run("true", flags=["--dry-run", "--output", "json"]))), [])
    assert nested.keys() == block.keys() and {key for key in block if block[key] != nested[key]} == {
        "agent_id",
        "session_id",
        "trace_id",
    }
    assert succeeded(box.run("true", flags=["--dry-run", "--jq", ".refusal[], .domain.ipc.state"])) == "prevention\n"


def test_the_report_is_saved_after_a_run_or_a_refusal(box):
    saved = box.base / "report"
    assert box.sh("echo out; exit 3", flags=["--report", saved, "--json"]).stdout == "out\n"
    assert json.loads(saved.read_text())["stage"] == "post_run"
    box.refusal("--report", saved, "--policy", box.policy("nonsense: 1"))
    assert listed(parse_report(saved.read_text()), "refusal", "reason") == ["policy_refused"]
    assert "--report" in box.refusal("--report", "/no/such/report")
    assert "stage=post_run" in box.sh("true", flags=["--output", "kv"]).stderr


def test_the_report_can_follow_the_output_on_stdout(box):
    with open(box.write(box.outside / "log", ""), "w") as log:
        succeeded(box.sh("echo out", flags=["--report", "/dev/stdout"], stdout=log))
    assert (box.outside / "log").read_text().startswith("out\nschema=")


def test_values_appear_in_no_report_and_no_command_line(box):
    value = f"{SECRET}-{box.base.name}"
    flags = ["--env", f"SET={value}", "--env", "API_TOKEN", "--env", "npm_*", "--report", box.base / "report"]
    process = box.start(
        *box.command("sh", "-c", "echo $SET $API_TOKEN $npm_x $OTHER; read line", flags=flags),
        stdin=subprocess.PIPE,
        env={"npm_x": "1", "OTHER": "2"},
    )
    assert process.stdout.readline() == f"{value} {SECRET} 1\n"
    assert not processes_with(value)
    process.communicate("\n")
    text = (box.base / "report").read_text()
    assert SECRET not in text
    assert listed(parse_report(text), "credential.delegated") == ["API_TOKEN", "SET", "npm_x"]
    assert listed(parse_report(text), "credential.removed") == ["OTHER"]


def test_the_supervisors_own_credentials_are_never_delegated(box):
    env = {"AA_GATEWAY_TOKEN": SECRET, "AA_AGENT_ID": "forged"}
    assert (
        box.ok("echo $AA_GATEWAY_TOKEN $AA_AGENT_ID $API_TOKEN", flags=["--env", "*", "--agent-id", "me"], env=env)
        == f"me {SECRET}\n"
    )
    assert "never delegated" in box.refusal("--env", "AA_GATEWAY_TOKEN", env=env)


def test_the_environment_cannot_reach_the_launcher(box):
    assert box.sh("true", flags=["--env", "LD_PRELOAD=/no/such.so"]).stderr.count("cannot be preloaded") == 1


@pytest.mark.parametrize("flags", [["--observe"], ["--enforcement-mode", "disabled"], ["--governance-level", "L0"]])
def test_compatibility_flags_never_relax_the_boundary(box, flags):
    assert box.sh(f"cat {box.key}", flags=flags).returncode == 1


def test_isolation_none_runs_unconfined_and_says_so(box):
    result = box.sh(f"cat {box.key}", flags=["--isolation", "none", "--report", box.base / "report"], profile=False)
    assert result.stdout == SECRET and "unconfined" in result.stderr
    report = parse_report((box.base / "report").read_text())
    assert (report["posture"], report["least_authority"]) == ("no_boundary", "false")
    assert {report[f"domain.{domain}.state_detail"] for domain in DOMAINS} == {"no_backend_selected"}
    assert listed(report, "credential.ambient_unremoved") == ["API_TOKEN"]
    assert "max_pids" in box.refusal("--isolation", "none", "--max-pids", 5, "--allow-degraded", "resource")


def test_an_unknown_backend_refuses(box):
    assert "aasm-ns" in box.refusal("--isolation-backend", "other")


def test_doctor_lists_the_ten_domains(box):
    assert all(domain in succeeded(box.bare(box.aasm, "doctor")) for domain in DOMAINS)
    assert (
        succeeded(
            box.bare(box.aasm, "doctor", "--jq", ".backends[0] | .available, .domains.workspace_transaction.support")
        )
        == "true\nfull\n"
    )


def test_an_install_works_from_anywhere(box, build):
    stage = box.base / "a stage"
    subprocess.run(
        ["make", "-s", "-o", "all", "-C", REPOSITORY, "install", f"BUILD={build}", f"DESTDIR={stage}", "PREFIX=/opt/x"],
        check=True,
        env={"PATH": box.env["PATH"]},
    )
    box.aasm = box.base / "aasm"
    box.aasm.symlink_to(stage / "opt/x/bin/aasm")
    box.write("aasm-launch", "#!/bin/sh\necho hijacked\n", 0o755)
    assert box.ok("echo ran", env={"PATH": f".:{box.env['PATH']}"}) == "ran\n"


def test_the_demo_shows_an_allowed_a_denied_and_an_undone_action(box):
    demo = box.write(box.base / "demo", (REPOSITORY / "scripts/demo").read_text(), 0o755)
    output = succeeded(box.bare(demo, box.aasm))
    assert re.findall(r"^(allowed|denied|restored):", output, re.M) == ["allowed", "denied", "restored"]
