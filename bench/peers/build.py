"""Compiles the native parts into BUILD-DIR/peers.

A library's name holds a hash of its recipe and sources, so a BUILD-DIR that is copied to a machine without a peer's
headers or compiler still works there, and a stale library is never used."""

import hashlib
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from contenders import Missing

ROOT = Path(__file__).resolve().parents[2]
HERE = "bench/peers/contenders"
CC, CXX, NVCC = (os.environ.get(*pair) for pair in (("CC", "cc"), ("CXX", "c++"), ("CUDACXX", "nvcc")))


@dataclass(frozen=True)
class Recipe:
    compiler: str
    arguments: str  # Paths are from the project's root.
    headers: str


RECIPES = {
    "noise": Recipe(CC, "-fPIC -D_GNU_SOURCE -Iinclude -Isrc src/measure/random_data.c src/base/error.c",
                    "src/measure/random_data.h src/base/error.h include/clferry.h"),
    "clferry": Recipe(CC, f"-fPIC -Iinclude {HERE}/with_clferry.c -lclferry -lOpenCL -Wl,-rpath,$ORIGIN/..",
                      f"{HERE}/native.h include/clferry.h"),
    "boost": Recipe(CXX, f"-fPIC -std=c++17 {HERE}/with_boost.cpp -lOpenCL", f"{HERE}/native.h {HERE}/native.hpp"),
    "cuda": Recipe(NVCC, f"-Xcompiler -fPIC -std=c++17 -arch=all-major {HERE}/with_cuda.cu",
                   f"{HERE}/native.h {HERE}/native.hpp"),
}


def library(name: str, build_dir: Path) -> Path:
    recipe = RECIPES[name]
    arguments = recipe.arguments.split()
    digest = hashlib.sha256(recipe.arguments.encode())
    for source in recipe.headers.split() + [word for word in arguments if not word.startswith("-")]:
        digest.update((ROOT / source).read_bytes())
    path = build_dir / "peers" / f"{name}-{digest.hexdigest()[:12]}.so"
    if path.exists():
        return path

    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    command = [*shlex.split(recipe.compiler), "-O2", "-shared", f"-L{build_dir}", *arguments, "-o", str(draft)]
    try:
        done = subprocess.run(command, cwd=ROOT, env=os.environ | {"LC_ALL": "C"}, capture_output=True, text=True)
    except FileNotFoundError:
        raise Missing(f"{command[0]} is not installed") from None
    if done.returncode:
        absent = re.search(r"error: '?(boost/[\w/.]+)(: No such file|' file not found)", done.stderr)
        raise Missing(f"{absent[1]} is not installed") if absent else RuntimeError(done.stderr)
    return draft.replace(path)
