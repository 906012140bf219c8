"""Gives an install the libraries that it needs and their notices, and packs it. scripts/package.sh calls this.

bundle.py CONDA_PREFIX INSTALLED OUTPUT_FOLDER
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from hipsentry_build import NAME, write_wheel

OLDEST_GLIBC = (2, 28)
GLIBC_PARTS = ("libc.", "libm.", "libdl.", "libpthread.", "librt.", "ld-linux-")
COMPILED_IN = ("cli11", "fmt", "nlohmann_json", "tsl_robin_map", "utfcpp", "libstdcxx")

NOTICES_START = """\
The notices of what this package of hipsentry bundles

The files in lib/hipsentry are conda-forge's builds of other people's libraries, stripped and with other search
paths. Each is a shared library that can be replaced with another build. The rest are compiled into the tool or into
libhipsentry.so. The recipe for each names its source: https://github.com/conda-forge/feedstocks
"""


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *map(str, arguments)], text=True)


def copy_stripped(library: Path, copy: Path) -> None:
    subprocess.check_call(["x86_64-conda-linux-gnu-strip", "--strip-debug", "-o", copy, library])


def needed_by(binary: Path) -> list[str]:
    return [name for name in patchelf("--print-needed", binary).split() if not name.startswith(GLIBC_PARTS)]


def copy_libraries(prefix: Path, installed: Path) -> list[str]:
    """Returns their names in the prefix."""
    private = installed / "lib/hipsentry"
    private.mkdir()
    tool = installed / "bin/hipsentry"
    names = needed_by(tool)
    for name in names:
        copy_stripped(prefix / "lib" / name, private / name)
        # The older kind of search path comes before LD_LIBRARY_PATH, which may name a cluster's older libstdc++.
        patchelf("--force-rpath", "--set-rpath", "$ORIGIN", private / name)
        names += [further for further in needed_by(private / name) if further not in names]
    patchelf("--force-rpath", "--set-rpath", "$ORIGIN/../lib/hipsentry", tool)

    # These two go into the user's process. They must not decide which copy of any other library it gets.
    shim, unwinder = installed / "lib/libhipsentry.so", private / "libhipsentry-unwind.so"
    copy_stripped(prefix / "lib/libunwind.so.8", unwinder)
    patchelf("--set-soname", unwinder.name, unwinder)
    for library in (shim, unwinder):
        patchelf("--remove-rpath", library)
        if extra := set(needed_by(library)) - {"libgcc_s.so.1"}:
            raise SystemExit(f"{library.name} would bring {sorted(extra)} into the user's process")
    return [*names, "libunwind.so.8"]


def check_glibc(installed: Path) -> None:
    for binary in [installed / "bin/hipsentry", *installed.glob("lib/**/*.so*")]:
        versions = subprocess.check_output(["x86_64-conda-linux-gnu-readelf", "--version-info", binary], text=True)
        newest = max(((int(a), int(b)) for a, b in re.findall(r"GLIBC_(\d+)\.(\d+)", versions)), default=(0, 0))
        if newest > OLDEST_GLIBC:
            raise SystemExit(f"{binary.name} needs glibc {newest[0]}.{newest[1]}")


def notice_of(package: dict[str, Any], libraries: list[str], prefix: Path) -> str:
    """Empty for a package that is not bundled."""
    files = [name for name in libraries if f"lib/{name}" in package["files"]]
    if not files and package["name"] not in COMPILED_IN:
        return ""
    # GCC's runtime libraries keep their licence among their files.
    texts = [
        path for path in sorted(Path(package["extracted_package_dir"], "info/licenses").rglob("*")) if path.is_file()
    ]
    texts += [prefix / name for name in package["files"] if name.startswith("share/licenses/")]
    if not texts and package["license"] != "BSL-1.0":  # That one asks for no notice with machine code.
        raise SystemExit(f"{package['name']} comes with no licence text")
    title = f"{package['name']} {package['version']} ({package['license']}): {', '.join(files) or 'compiled in'}"
    return f"\n{'=' * 120}\n{title}\n{'=' * 120}\n\n" + "\n".join(path.read_text(errors="replace") for path in texts)


def main(prefix: Path, installed: Path, output: Path) -> None:
    libraries = copy_libraries(prefix, installed)
    check_glibc(installed)
    packages = [json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json"))]
    notices = NOTICES_START + "".join(notice_of(package, libraries, prefix) for package in packages)
    (installed / "share/doc/hipsentry/NOTICES").write_text(notices)

    output.mkdir(exist_ok=True)
    tarball = output / f"{NAME}-linux-x86_64.tar.gz"
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(installed, NAME, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
    print(tarball, output / write_wheel(installed, "manylinux_2_28_x86_64", output), sep="\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
