"""The limits that a container or Slurm sets, in Linux's control groups."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

GROUPS = Path("/sys/fs/cgroup")


def folders(controller: str) -> Iterator[Path]:
    """Return the folders of this process's control group and of the groups above it, in both layouts.

    They need not exist.
    """
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            if not controllers or controller in controllers.split(","):
                yield from (GROUPS / controllers / folder for folder in (group, *group.parents))


def numbers(folder: Path, *names: str) -> list[int]:
    """All that those of the files that exist hold. There are none where no limit is set."""
    try:
        found = [
            int(word)
            for name in names
            if (folder / name).exists()
            for word in (folder / name).read_text().split()
        ]
    except (OSError, ValueError):  # "max"
        return []
    return found if min(found, default=0) > 0 else []
