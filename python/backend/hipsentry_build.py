"""The build backend that pip calls. A wheel is the Python package, with a CMake install in its `_native` folder."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"project\(hipsentry VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
NAME = f"hipsentry-{VERSION}"

METADATA = f"""\
Metadata-Version: 2.1
Name: hipsentry
Version: {VERSION}
Summary: Flight recorder and memory checker for AMD ROCm HIP programs
Author: The hipsentry authors
License: MIT
Classifier: Framework :: Pytest
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.9
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""

ENTRY_POINTS = """\
[console_scripts]
hipsentry = hipsentry.__main__:main

[pytest11]
hipsentry = hipsentry.pytest_plugin
"""

CANNOT_BUILD = """\
hipsentry could not be built. It needs CMake, a C++20 compiler and the libraries that scripts/setup.sh lists.
Without root, scripts/package.sh takes all of those from conda-forge, and makes a wheel that needs none of them."""


def files_under(folder: Path, inside: str) -> dict[str, Path]:
    """Each file by its name in the wheel."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {f"{inside}/{path.relative_to(folder)}": path for path in found}


def write_wheel(installed: Path, platform: str, folder: Path) -> str:
    """Packs the CMake install at `installed`, and returns the wheel's file name."""
    tag = f"py3-none-{platform}"
    info = f"{NAME}.dist-info"
    files = files_under(ROOT / "python/hipsentry", "hipsentry") | files_under(installed, "hipsentry/_native")
    files |= {f"{info}/{path.name}": path for path in installed.glob("share/doc/hipsentry/*") if path.name.isupper()}
    texts = {
        f"{info}/METADATA": METADATA,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: hipsentry_build\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{info}/entry_points.txt": ENTRY_POINTS,
    }
    with zipfile.ZipFile(folder / f"{NAME}-{tag}.whl", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for name, path in files.items():
            wheel.write(path, name)
        for name, text in texts.items():
            wheel.writestr(name, text)
        record = [record_line(name, wheel.read(name)) for name in wheel.namelist()]
        wheel.writestr(f"{info}/RECORD", "".join(record) + f"{info}/RECORD,,\n")
    return f"{NAME}-{tag}.whl"


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """Builds against this machine's libraries, so the wheel is for this machine."""
    if shutil.which("cmake") is None:
        raise SystemExit(CANNOT_BUILD)
    with tempfile.TemporaryDirectory() as work:
        build, installed = f"{work}/build", f"{work}/installed"
        for arguments in (
            ["-S", str(ROOT), "-B", build, "-DBUILD_TESTING=OFF"],
            ["--build", build, "--parallel", str(min(len(os.sched_getaffinity(0)), 8))],
            ["--install", build, "--prefix", installed, "--strip"],
        ):
            if subprocess.run(["cmake", *arguments], check=False).returncode != 0:
                raise SystemExit(CANNOT_BUILD)
        return write_wheel(Path(installed), "linux_x86_64", Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    name = f"{NAME}.tar.gz"
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive, tempfile.TemporaryDirectory() as work:
        Path(work, "PKG-INFO").write_text(METADATA, encoding="utf-8")
        archive.add(Path(work, "PKG-INFO"), f"{NAME}/PKG-INFO")
        for file in tracked:
            archive.add(ROOT / file, f"{NAME}/{file}")
    return name
