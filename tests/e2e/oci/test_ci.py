"""The GitHub Action, the GitLab template, and the summaries that they and a pod leave."""

import shutil

import pytest
import yaml

from harness import REPOSITORY, SECRET, succeeded
from lab import web

CI = REPOSITORY / "oci/ci"


@pytest.fixture
def installed(box):
    shutil.copytree(CI, box.base / "ci")
    box.env["PATH"] += f":{box.prefix}/bin:{box.base}/ci"


def run_action(box, **inputs):
    """As the runner would run its first step. Returns the result, the job's summary and the artifact's files."""
    action = yaml.safe_load((CI / "github/action.yml").read_text())
    step, values = action["runs"]["steps"][0], {name: each.get("default") for name, each in action["inputs"].items()}
    values |= {name.replace("_", "-"): value for name, value in inputs.items()}
    assert "${{" not in step["run"]
    env = {name: values[value.removeprefix("${{ inputs.").removesuffix(" }}")] for name, value in step["env"].items()}
    summary, outputs = (box.write(box.outside / name, "") for name in ("summary", "outputs"))
    env |= {
        "GITHUB_STEP_SUMMARY": summary,
        "GITHUB_OUTPUT": outputs,
        "RUNNER_TEMP": box.outside,
        "GITHUB_ACTION_PATH": box.base / "ci/github",
    }
    result = box.bare(
        "bash", "-eo", "pipefail", "-c", step["run"], env={name: str(value) for name, value in env.items()}
    )
    return result, summary.read_text(), sorted((box.base / outputs.read_text().strip().partition("=")[2]).glob("*"))


def test_the_action_runs_confined_and_keeps_the_receipt(box, lab, installed):
    server = lab.serve(web)
    script = f"curl -fs svc.test:{server.port} >/dev/null; curl -s other.test || cat ~/.ssh/id_ed25519 || true"
    result, summary, files = run_action(box, run=script, allow_hosts="svc.test\r\n\n")
    assert (result.returncode, server.connections) == (0, 1) and SECRET not in result.stdout
    assert "| network_egress | prevention |" in summary and "` --allow-host other.test `" in summary
    succeeded(box.bare(box.aasm, "receipt", "verify", next(file for file in files if file.suffix == ".json")))
    assert run_action(box, run=script, allow_hosts="svc.test", fail_on_denial="true")[0].returncode == 123
    assert run_action(box, run="false | true; echo unreached")[0].stdout == ""


def test_what_a_step_wrote_to_a_protected_path_is_kept_as_a_patch(box, installed):
    result, summary, files = run_action(box, run="echo held >.envrc")
    (patch,) = [file for file in files if file.name == "held.patch"]
    assert result.returncode == 0 and str(patch) in result.stderr and ".envrc" in summary
    assert not (box.project / ".envrc").exists()
    assert box.host(f"git apply {patch}; cat .envrc") == "held\n"


@pytest.mark.parametrize("name", ["policy", "profiles", "allow_hosts", "options", "fail_on_denial"])
def test_no_input_reaches_a_shell(box, installed, name):
    result, _, _ = run_action(
        box, run="true", **{name: f"$(touch {box.outside}/a) `touch {box.outside}/b`; touch {box.outside}/c"}
    )
    assert result.returncode in (2, 125) and not any((box.outside / file).exists() for file in "abc")


def test_the_gitlab_template_leaves_its_artifact_and_follows_no_planted_link(box, installed):
    job = yaml.safe_load((CI / "gitlab.yml").read_text())[".aasm"]
    env = {**job["variables"], "AASM_COMMAND": f"ln -s {box.outside} aasm-records; exit 3"}
    assert box.bare("sh", "-ec", "\n".join(job["script"]), env=env).returncode == 3
    kept = box.project / job["artifacts"]["paths"][0]
    assert (
        len(list(kept.iterdir())) == 3
        and "exited 3" in (kept / "summary.md").read_text()
        and not list(box.outside.iterdir())
    )


def test_a_link_on_the_way_to_the_output_is_not_followed(box, installed):
    precious = box.write(box.outside / "records/precious", "")
    env = {"AASM_PROFILES": "workspace", "AASM_OUTPUT": "out/records", "TMPDIR": str(box.base)}
    result = box.bare("aasm-ci", env={**env, "AASM_COMMAND": f"rmdir out; ln -s {box.outside} out"})
    assert result.returncode == 2 and "with a link" in result.stderr and precious.exists()
    (box.project / "out").unlink()
    succeeded(box.bare("aasm-ci", env={**env, "AASM_COMMAND": "rmdir out"}))
    assert (box.project / "out/records/summary.md").exists()


def test_the_scripts_help_names_each_input_and_runs_nothing(box, installed):
    inputs = yaml.safe_load((CI / "github/action.yml").read_text())["runs"]["steps"][0]["env"]
    env = {"AASM_PROFILES": "workspace", "AASM_OUTPUT": "records", "AASM_COMMAND": "touch ran"}
    result = box.bare("aasm-ci", "--help", env=env)
    assert result.returncode == 0 and all(name in result.stdout for name in inputs)
    assert not (box.project / "ran").exists()
    succeeded(box.bare("aasm-ci", env=env))
    assert (box.project / "ran").exists()


def test_actionlint_accepts_the_action(box, missing):
    if not shutil.which("actionlint"):
        missing("actionlint")
    shutil.copytree(CI, box.project / "oci/ci")
    workflow = box.write(".github/workflows/test.yml", (CI / "github/example.yml").read_text())
    box.host("git init -q")
    succeeded(box.bare(shutil.which("actionlint")))
    workflow.write_text(workflow.read_text().replace("fail-on-denial", "fail-on-denail"))
    assert "fail-on-denail" in box.bare(shutil.which("actionlint")).stdout


def test_what_a_job_names_stays_text_in_markdown(box):
    name = "`` <img src=x> [a](b) @everyone |\n# x"
    box.run("cat", box.write(box.outside / name, ""))
    lines = [line for line in succeeded(box.bare(box.aasm, "explain", "--markdown")).splitlines() if "<img" in line]
    assert lines and all(
        line.startswith("- ``` ") and line.endswith(" ```") and line.count("```") == 2 for line in lines
    )


def test_a_summary_fits_a_termination_message_and_can_go_to_a_mounted_file(box):
    log, mounted = box.write(box.outside / "log", "old"), box.write(box.outside / "termination-log", "")
    command = box.command("sh", "-c", f"cat {box.key}; exit 4", flags=["--summary", mounted])
    assert box.with_private_mounts(f"mount --bind {log} {mounted}", command).returncode == 4
    summary = dict(line.split(": ", 1) for line in log.read_text().splitlines())
    assert (summary["status"], summary["denials"], summary["syscall"]) == ("4", "1", "prevention, unmeasured")
    assert summary["seal"] in next(box.home.glob(f".aasm/*/*{summary['run']}*.json")).read_text()
    box.refusal("--summary", log, "--policy", box.policy("".join(f"key{index}: 1\n" for index in range(500))))
    assert log.stat().st_size <= 4096 and "posture: refused" in log.read_text() and "left out" in log.read_text()
