"""What a tree of binaries needs of the system, against what CentOS 7 has. Usage: symbols.py FOLDER"""

import re
import subprocess
import sys
from pathlib import Path

SYSTEM_LIBRARIES = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "ld-linux-x86-64.so.2",
                    "libOpenCL.so.1"}
NEWEST = {"GLIBC": (2, 17), "OPENCL": (1, 2)}


def binaries_in(tree: Path) -> list[Path]:
    return [path for path in tree.rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]


def unmet_needs(tree: Path) -> list[str]:
    binaries = binaries_in(tree)
    bundled = {path.name for path in binaries if path.parent.name == "bundled"}
    unmet = []
    for path in binaries:
        text = subprocess.check_output(["readelf", "--wide", "--dynamic", "--version-info", path], text=True)
        needs = set(re.findall(r"\(NEEDED\).*\[(.*)\]", text)) - SYSTEM_LIBRARIES - bundled
        needs |= {folder for folders in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", text) for folder in folders.split(":")
                  if not folder.startswith("$ORIGIN")}
        for family, version in re.findall(r"Name: (GLIBC|OPENCL)_(\S+) +Flags", text):
            if not version[0].isdigit() or tuple(map(int, version.split("."))) > NEWEST[family]:
                needs.add(f"{family}_{version}")
        unmet += [f"{path.relative_to(tree)} needs {need}" for need in sorted(needs)]
    return unmet


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    sys.exit("\n".join(unmet_needs(folder) if binaries_in(folder) else [f"{folder} has no binaries"]) or None)
