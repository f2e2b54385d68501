"""The code of earlier releases, for tests of what they stored."""

import io
import os
import subprocess
import sys
import tarfile

import pytest

from support.project import ROOT

COMMITS = {"0.1": "eb6b214", "0.2": "2dfa419"}


def source_of(version, folder):
    """Unpacks a release into the folder. Returns what to put on PYTHONPATH."""
    asked = ["git", "-C", ROOT, "archive", COMMITS[version], "src"]
    archive = subprocess.run(asked, capture_output=True)
    if archive.returncode:
        pytest.skip(f"version {version} is taken from this repository's whole history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for file in filter(tarfile.TarInfo.isfile, files):
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.name).write_bytes(files.extractfile(file).read())
    return folder / "src"


def run_release(source, code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
