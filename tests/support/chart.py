"""The Helm chart, through a real helm."""

import shutil
import subprocess
import tempfile

import yaml

from harness import REPOSITORY, succeeded

CHART = REPOSITORY / "oci/kubernetes/chart"


def helm(*words, settings=()):
    command = [shutil.which("helm"), *words, CHART, *(f"--set={each}" for each in settings)]
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(command, capture_output=True, text=True, env={"HOME": home}, timeout=60)


def template(*settings):
    return succeeded(helm("template", "sandboxed", settings=settings))


def by_kind(text):
    return {each["kind"]: each for each in yaml.safe_load_all(text)}


def render(*settings):
    return by_kind(template(*settings))
