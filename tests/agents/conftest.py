"""The makers' own agents, as a fixture."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def agents():
    """A fresh install, unless AGENT_PREFIX names one. Claude Code's script puts its program in place."""
    if "AGENT_PREFIX" in os.environ:
        yield Path(os.environ["AGENT_PREFIX"])
        return
    prefix = Path(tempfile.mkdtemp(prefix="aasm-agents-"))
    packages = os.environ.get("AGENT_PACKAGES", "@anthropic-ai/claude-code @openai/codex").split()
    subprocess.run(["npm", "install", "--global", "--ignore-scripts", "--prefix", prefix, *packages], check=True)
    script = prefix / "lib/node_modules/@anthropic-ai/claude-code/install.cjs"
    subprocess.run(["node", script], env={"HOME": str(prefix), "PATH": os.environ["PATH"]}, check=True)
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    yield prefix
    shutil.rmtree(prefix)
