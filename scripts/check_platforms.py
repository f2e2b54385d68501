"""Check that installing needs no compiler on any supported system: `make check-platforms`."""

import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
# Found before any thread starts: `sysconfig` cannot be first used by two at once.
UV = find_uv_bin()
PYTHONS = ("3.11", "3.12", "3.13", "3.14")


class System(NamedTuple):
    # As uv names it.
    target: str
    sys_platform: str
    platform_machine: str
    platform_release: str
    # The Pythons on which it has no onnxruntime.
    keywords_only: tuple[str, ...] = ()
    macos: str = ""


SYSTEMS = (
    System("x86_64-pc-windows-msvc", "win32", "AMD64", "11"),
    System("x86_64-manylinux_2_28", "linux", "x86_64", "5.15.0-122-generic"),
    System("aarch64-manylinux_2_28", "linux", "aarch64", "6.1.20.1-microsoft-standard-WSL2"),
    System("aarch64-apple-darwin", "darwin", "arm64", "23.6.0", (), "14.0"),
    System("aarch64-apple-darwin", "darwin", "arm64", "22.6.0", ("3.14",), "13.0"),
    System("x86_64-apple-darwin", "darwin", "x86_64", "22.6.0", ("3.14",), "13.0"),
    System("x86_64-apple-darwin", "darwin", "x86_64", "21.6.0", PYTHONS, "12.0"),
)


def main() -> None:
    cases = list(product(SYSTEMS, PYTHONS))
    with ThreadPoolExecutor(2) as pool:
        faults = [fault for fault in pool.map(lambda case: fault_in(*case), cases) if fault]
    if faults:
        sys.exit("\n".join(faults))
    print(f"Installing resolves from wheels alone in all {len(cases)} cases.")


def fault_in(system: System, python: str) -> str | None:
    name = f"{system.target} {system.macos} with Python {python}"
    try:
        # Installers take the newest release, even one to compile, so resolve first as they do.
        pins = resolve(system, python, requirements(system, python))
        resolve(system, python, pins, "--only-binary=:all:", "--no-deps", "--offline")
    except subprocess.CalledProcessError as error:
        return f"{name}: {error.stderr}"
    has_model = any(pin.startswith("onnxruntime==") for pin in pins)
    if has_model == (python in system.keywords_only):
        return f"{name}: onnxruntime is {'there' if has_model else 'missing'}, unexpectedly."
    return None


def resolve(system: System, python: str, wanted: list[str], *options: str) -> list[str]:
    target = ("--python-platform", system.target, "--python-version", python)
    command = ("pip", "compile", "-", "--quiet", "--no-header", "--no-annotate", *target, *options)
    finished = subprocess.run(
        [UV, *command, "--python", sys.executable],
        input="\n".join(wanted),
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": system.macos or "14.0"},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    return finished.stdout.split()


def requirements(system: System, python: str) -> list[str]:
    """Markers are applied here, since uv cannot be told another system's release."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    facts = system._asdict() | {"python_version": python}
    return [
        line.partition(";")[0]
        for line in project["dependencies"]
        if not (marker := Requirement(line).marker) or marker.evaluate(facts)
    ]


if __name__ == "__main__":
    main()
