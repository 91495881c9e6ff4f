"""A stand-in for GitHub's runner: it runs a composite action's steps, and acts on their files and their output."""

import json
import re
import shutil
import signal
import subprocess
import uuid
from types import SimpleNamespace

import yaml

from harness import SECRET, TIMEOUT

COMMANDS = """add-mask add-matcher add-path debug echo endgroup error group notice remove-matcher save-state set-env
    set-output stop-commands warning""".split()
FILES = ["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY", "GITHUB_STATE"]
SIGNALS = [(signal.SIGINT, 7.5), (signal.SIGTERM, 2.5), (signal.SIGKILL, TIMEOUT)]


def commands_in(stream):
    text = stream.decode("utf-16" if stream[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    found = []
    for line in re.split("[\r\n]", text):
        matches = re.match(r"::(.*?)::", line.lstrip()), re.search(r"##\[(.*?)]", line)
        names = [match[1].split(" ")[0].lower() for match in matches if match]
        found += [name for name in names if name in COMMANDS][:1]
    return found


def pairs_in(text):
    lines, pairs = iter(text.split("\n")), {}
    for line in filter(None, lines):
        name, form, rest = re.fullmatch("(.*?)(=|<<)(.*)", line, re.DOTALL).groups()
        pairs[name] = rest if form == "=" else "\n".join(iter(lambda: next(lines), rest))
    return pairs


class Job:
    """`store` stands for GitHub's cache, which jobs share."""

    def __init__(self, box, action, store=None):
        self.box, self.action, self.store = box, action, store or box.mkdir(box.base / "store")
        self.temp = box.home / "_temp"
        shutil.rmtree(self.temp, ignore_errors=True)
        self.tools = box.mkdir(box.home / "_tool")
        self.exported, self.path, self.post = {}, [], []
        self.env = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": action,
            "GITHUB_EVENT_PATH": box.write(self.temp / "_github_workflow/event.json", '{"number": 7}'),
            "GITHUB_REF_NAME": "main",
            "GITHUB_WORKSPACE": box.project,
            "RUNNER_TEMP": self.temp,
            "RUNNER_TOOL_CACHE": self.tools,
            **dict.fromkeys(["GITHUB_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"], SECRET),
        }

    def value(self, expression):
        """Only the forms that the action uses."""
        if "&&" in expression:
            return all(map(self.value, expression.split("&&")))
        if match := re.fullmatch(r"(.*)!= '(.*)'\s*", expression):
            return self.value(match[1]) != match[2]
        if match := re.fullmatch(r"\s*toJSON\((.*)\)\s*", expression):
            return json.dumps(self.value(match[1]) or {})
        found = self.context
        for name in expression.strip().split("."):
            found = found.get(name, "") if found else ""
        return found

    def expand(self, text):
        return re.sub(r"\$\{\{(.*?)}}", lambda match: self.value(match[1]), text)

    def copy(self, source, target):
        self.box.bare("cp", "-aT", source, target)
        return target.exists()

    def use(self, step, result):
        name, given = step["uses"].split("@")[0], {key: self.expand(text) for key, text in step["with"].items()}
        path = self.box.base / given["path"]
        if name == "actions/upload-artifact":
            result.artifact = sorted(path.glob("*"))
            return {}
        stored = self.store / given["key"]
        hit = name != "actions/cache/save" and self.copy(stored, path)
        if name == "actions/cache/save":
            self.copy(path, stored)
        if name == "actions/cache" and not hit:
            self.post.append((path, stored))
        return {"cache-hit": str(hit).lower()}

    def wait(self, process, cancel_when):
        """A cancellation signals only the step's own process."""
        if cancel_when:
            cancel_when(process)
        for number, seconds in SIGNALS if cancel_when else [(0, TIMEOUT)]:
            process.send_signal(number)
            try:
                return process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                continue
        raise TimeoutError

    def shell(self, step, result, cancel_when):
        assert "${{" not in step["run"] and step["shell"] == "bash"
        unique = uuid.uuid4()
        files = {name: self.box.write(self.temp / f"_runner_file_commands/{name}_{unique}", "") for name in FILES}
        env = self.env | self.exported | files | {key: self.expand(text) for key, text in step.get("env", {}).items()}
        env["PATH"] = ":".join([*reversed(self.path), self.box.env["PATH"]])
        script = self.box.write(self.temp / f"{unique}.sh", step["run"])
        argv = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
        process = self.box.start(*argv, env={key: str(text) for key, text in env.items()}, text=False, errors=None)
        streams = self.wait(process, cancel_when)
        written = {name: file.read_bytes().decode() for name, file in files.items()}
        self.exported |= pairs_in(written["GITHUB_ENV"])
        self.path += written["GITHUB_PATH"].splitlines()
        result.returncode = process.returncode
        result.stdout += streams[0].decode(errors="replace")
        result.stderr += streams[1].decode(errors="replace")
        result.commands += commands_in(streams[0]) + commands_in(streams[1])
        result.summary += written["GITHUB_STEP_SUMMARY"]
        return pairs_in(written["GITHUB_OUTPUT"])

    def step(self, cancel_when=None, **inputs):
        """One use of the action. `cancel_when` waits, and the command's step is then cancelled."""
        action = yaml.safe_load((self.action / "action.yml").read_text())
        values = {name: each.get("default") for name, each in action["inputs"].items()}
        values |= {name.replace("_", "-"): value for name, value in inputs.items()}
        values["options"] += "".join(f"\n{flag}" for flag in self.box.flags)
        runner = {"temp": str(self.temp), "arch": "X64"}
        self.context = {"inputs": values, "steps": {}, "runner": runner, "always()": True}
        result = SimpleNamespace(returncode=0, stdout="", stderr="", summary="", commands=[], artifact=[])
        for step in action["runs"]["steps"]:
            condition = step.get("if", "always()")
            if (result.returncode and "always()" not in step.get("if", "")) or not self.value(condition):
                continue
            cancel = cancel_when if step.get("id") == "confined" else None
            outputs = self.use(step, result) if "uses" in step else self.shell(step, result, cancel)
            self.context["steps"][step.get("id")] = {"outputs": outputs}
        result.outputs = json.loads(self.expand(action["outputs"]["json"]["value"]))
        return result

    def end(self):
        for path, stored in self.post:
            self.copy(path, stored)
