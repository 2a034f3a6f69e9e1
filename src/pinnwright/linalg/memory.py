"""How much memory there is, so that a job that cannot fit is refused before it starts."""

from collections.abc import Iterator

import psutil

from pinnwright.errors import ProblemError
from pinnwright.linalg import groups, team
from pinnwright.linalg.devices import Devices


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def _limits() -> Iterator[float]:
    yield psutil.virtual_memory().total
    for folder in groups.folders("memory"):
        yield from groups.numbers(folder, "memory.max", "memory.limit_in_bytes")


def capacity(devices: Devices | None = None) -> float:
    """The bytes that one device may use, which for a CPU are its process's: the least of any process."""
    statistics = (devices.local.memory_stats() if devices else None) or {}
    own = statistics.get("bytes_limit") or min(_limits())
    return float(team.gathered(float(own)).min())


def require(size: float, job: str, remedy: str, devices: Devices | None = None) -> None:
    """Refuse a job that needs so many bytes on each device, if there are fewer."""
    if size > (there := capacity(devices)):
        raise ProblemError(
            f"{job} needs about {gigabytes(size)} of memory, and there is {gigabytes(there)}. {remedy}"
        )
