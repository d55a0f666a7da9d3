"""The limits that a container or a scheduler sets on this process, through Linux's control groups."""

from collections.abc import Iterator
from functools import cache
from math import inf
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes; infinite if there is none."""
    found = (_read(group, "memory.max", "memory.limit_in_bytes") for group in _groups("memory"))
    return min((int(words[0]) for words in found if words and words[0].isdecimal()), default=inf)


@cache
def cpu_quota() -> float:
    """In cores, such as 1.5; infinite if there is none."""
    found = (_read(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min(
        (int(words[0]) / int(words[1]) for words in found if words and words[0].isdecimal()), default=inf
    )


def _groups(controller: str) -> Iterator[Path]:
    """The process's own group and all above it, since any may hold the limit.

    The last is the mount itself, which is where a container sees its own group.
    """
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 names no controllers; version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            tree, own = _MOUNT / controller if controllers else _MOUNT, PurePosixPath(path.lstrip("/"))
            yield from (tree / group for group in (own, *own.parents))


def _read(group: Path, *names: str) -> list[str]:
    """The words of those files that the group's version has. No limit is written `max` or `-1`."""
    return [word for name in names for word in _text(group / name).split()]


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:  # Another system, or a group that is hidden from us.
        return ""
