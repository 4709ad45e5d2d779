"""The programs of bench/real: how to start each, and how to read its timer and its output."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from measuring import Command, Failed, Process

PROGRAMS = Path(__file__).resolve().parent / "programs"


@dataclass(frozen=True)
class Size:
    width: int
    height: int
    frames: int


@dataclass(frozen=True)
class Report:
    frame_seconds: float  # the mean, by the program's own timer
    all_seconds: float  # from before its first transfer until after its last
    hashes: list[str]


class Program(Protocol):
    def command(self, device: str, size: Size, hash_all: bool) -> Command:
        """Without `hash_all`, a program whose timer includes the hashing may hash only some frames."""

    def report(self, process: Process, size: Size) -> Report:
        ...


def timer_in(pattern: str, text: str) -> float:
    found = re.search(pattern, text, re.MULTILINE)
    if not found:
        raise Failed("the program printed no time")
    return float(found[1])


@dataclass(frozen=True)
class Script:
    """A program in bench/programs. It hashes every frame, outside its timer."""
    file: str
    task: str

    def command(self, device: str, size: Size, hash_all: bool) -> Command:
        numbers = map(str, (size.width, size.height, size.frames))
        return Command([sys.executable, str(PROGRAMS / self.file), self.task, device, *numbers], {})

    def report(self, process: Process, size: Size) -> Report:
        return Report(timer_in(r"^seconds a frame: (\S+)$", process.stdout),
                      timer_in(r"^seconds in all: (\S+)$", process.stdout),
                      re.findall(r"^frame \d+: (.*)$", process.stdout, re.MULTILINE))


@dataclass(frozen=True)
class Ffmpeg:
    """Making or hashing a frame takes longer than filtering it. So a few noisy frames are made once and repeated, as
    from a decoder's pool, and every frame is downloaded but only a sample is hashed."""
    pixel_format: str
    filter: str

    SOURCE_FRAMES = 4
    SAMPLED_FRAMES = 8

    def command(self, device: str, size: Size, hash_all: bool) -> Command:
        stride = 1 if hash_all else (size.frames // self.SAMPLED_FRAMES) | 1  # odd, to meet every source frame
        graph = [
            f"testsrc2=size={size.width}x{size.height}", "format=yuv420p", "noise=all_strength=30:all_flags=t",
            f"format={self.pixel_format}", f"loop=loop=-1:size={self.SOURCE_FRAMES}", f"trim=end_frame={size.frames}",
            "hwupload", self.filter, "hwdownload", f"format={self.pixel_format}", f"select='not(mod(n,{stride}))'",
        ]
        return Command(["ffmpeg", "-hide_banner", "-nostats", "-benchmark",
                        "-init_hw_device", f"opencl=device:,device_name='{device}'", "-filter_hw_device", "device",
                        "-filter_complex", ",".join(graph), "-fps_mode", "passthrough",
                        "-f", "framehash", "-hash", "murmur3", "-"], {})

    def report(self, process: Process, size: Size) -> Report:
        seconds = timer_in(r"^bench: .* rtime=([\d.]+)s", process.stderr)
        return Report(seconds / size.frames, seconds, re.findall(r"^0,.* (\w+)$", process.stdout, re.MULTILINE))


WORKLOADS: dict[str, tuple[Program, Size]] = {
    "opencv-4k": (Script("with_opencv.py", "edges"), Size(3840, 2160, 120)),
    "opencv-1080p": (Script("with_opencv.py", "edges"), Size(1920, 1080, 400)),
    "opencv-stills": (Script("with_opencv.py", "stills"), Size(6000, 4000, 16)),
    "opencv-pyramid": (Script("with_opencv.py", "pyramid"), Size(1920, 1080, 200)),
    "ffmpeg-1080p": (Ffmpeg("yuv420p", "unsharp_opencl"), Size(1920, 1080, 2000)),
    "ffmpeg-4k": (Ffmpeg("rgba", "transpose_opencl"), Size(3840, 2160, 160)),
    "pyopencl-array": (Script("with_pyopencl.py", "array"), Size(4096, 4096, 24)),
    "pyopencl-batches": (Script("with_pyopencl.py", "batches"), Size(2048, 2048, 80)),
    "pyopencl-steps": (Script("with_pyopencl.py", "steps"), Size(1024, 1024, 400)),
    "pyopencl-bodies": (Script("with_pyopencl.py", "bodies"), Size(512, 256, 30)),
}
