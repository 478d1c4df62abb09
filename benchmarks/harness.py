"""What the benchmarks share: a process per case, medians, peak memory, and a Markdown table."""

import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Measurement:
    seconds: float  # The median.
    spread: float  # The range of the middle half of the times, over the median.
    peak_bytes: float  # Above what the process held before the first call. NaN off Linux.


def isolated(function: Callable[..., Result], *args: Any) -> Result:
    """``function(*args)`` in a new process, so that no case warms or fragments another's memory."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure(
    step: Callable[[], object], *, warmup: int = 1, repeats: int = 3, seconds: float = 0.0
) -> Measurement:
    """Call ``step`` at least ``repeats`` times after the warm-up, and for at least ``seconds``."""
    before = _reset_peak()
    for _ in range(warmup):
        step()
    times: list[float] = []
    while len(times) < repeats or sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    median = statistics.median(times)
    low, _, high = statistics.quantiles(times) if len(times) > 1 else times * 3
    return Measurement(median, (high - low) / median, _status("VmHWM") - before)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor()


def _reset_peak() -> float:
    if platform.system() == "Linux":
        Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def _status(field: str) -> float:
    if platform.system() != "Linux":
        return float("nan")
    return 1024 * float(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])
