"""Policies that are learned from real builds under wide grants, against a mock of the registries."""

import json
import shutil

import pytest

from harness import on_native_too
from learning import learn_from, run_again
from registries import FILES, Registry, zip_of

pytestmark = pytest.mark.slow
TARBALL = FILES["/@mock%2fdep"]["versions"]["1.0.0"]["dist"]
MANIFEST = {"name": "app", "version": "1.0.0", "dependencies": {"@mock/dep": "1.0.0"}}
LOCKED = {"version": "1.0.0", "resolved": TARBALL["tarball"], "integrity": TARBALL["integrity"]}
GO_LIBRARY = {"go.mod": "module mock.test/lib\n", "lib.go": 'package lib\nconst Word = "passed"\n'}
GO_FILES = {
    "/mock.test/lib/@v/v1.0.0.info": {"Version": "v1.0.0"},
    "/mock.test/lib/@v/v1.0.0.mod": GO_LIBRARY["go.mod"],
    "/mock.test/lib/@v/v1.0.0.zip": zip_of({f"mock.test/lib@v1.0.0/{name}": v for name, v in GO_LIBRARY.items()}),
}
# For each program: its profile, the project, and a script that prints "passed".
# A cafile in the system's npmrc would outrank NODE_EXTRA_CA_CERTS.
JOBS = {
    "npm": (
        "npm",
        {
            "package.json": json.dumps({**MANIFEST, "scripts": {"test": "node test.js"}}),
            "package-lock.json": json.dumps(
                {**MANIFEST, "lockfileVersion": 3, "packages": {"": MANIFEST, "node_modules/@mock/dep": LOCKED}}
            ),
            "test.js": "require('@mock/dep'); console.log('passed')",
        },
        'npm ci --fetch-retries 0 --cafile "$NODE_EXTRA_CA_CERTS" && npm test',
    ),
    "pip3": (
        "pypi",
        {"test_app.py": "def test_dep(tmp_path):\n    import dep\n    (tmp_path / 'name').write_text(dep.__name__)\n"},
        "pip3 install --retries 0 --disable-pip-version-check --upgrade --target site dep "
        "&& PYTHONPATH=site pytest -q test_app.py",
    ),
    "go": (
        "go",
        {
            "go.mod": "module app\ngo 1.19\nrequire mock.test/lib v1.0.0\n",
            "main.go": 'package main\nimport "mock.test/lib"\nfunc main() { println(lib.Word) }\n',
        },
        "GOSUMDB=off go build -mod=mod -modcacherw -o app . && ./app 2>&1",
    ),
}


@on_native_too
@pytest.mark.parametrize("program", JOBS)
def test_a_learned_policy_is_short_and_runs_its_job_again(box, lab, needs, monkeypatch, program):
    needs(program, *["pytest"] * (program == "pip3"))
    profile, project, script = JOBS[program]
    for path, content in GO_FILES.items():
        monkeypatch.setitem(FILES, path, content)
    for name, text in project.items():
        box.write(name, text)
    registry = Registry(box, lab)
    box.env["SSL_CERT_FILE"] = box.env["NODE_EXTRA_CA_CERTS"] = box.env["PIP_CERT"] = str(registry.pki / "ca.pem")

    result = learn_from(box, script, "--read", "/", "--write", box.home, "--allow-host", "*")
    assert len(result["yaml"].splitlines()) < 30 and not result["lost"]
    assert result["policy"]["include"] == ["workspace", profile]
    assert "network" not in result["policy"] and "write" not in result["policy"].get("filesystem", {})

    # So that it has to download again.
    for cache in (".cache", ".npm", "go"):
        shutil.rmtree(box.home / cache, ignore_errors=True)
    registry.requests.clear()
    assert "passed" in run_again(box, script) and registry.requests
