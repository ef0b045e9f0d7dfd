"""How much memory the engines may take, and whether the replica has that much."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from stream_cp.config import Config
from stream_cp.errors import ConfigError

MIB = 2**20
IDLE_BYTES = 512 * MIB  # a replica with no state, with its batches and its clients' buffers
PEAK_SHARE = 2  # of the engines' own count, with free blocks, dead slots, snapshots and restores
CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class Target(NamedTuple):
    """What the engines are to run under. They share `limits.memory`, since one replica may get all.

    `needed` is the `memory_needed` of the one engine that is about to be loaded, if that is known.
    """

    config: Config
    partitions: int
    needed: float = math.inf

    @property
    def share(self) -> int:
        if (share := service_bytes(self.config) // self.partitions) < MIB:
            raise ConfigError(
                f"limits.memory leaves each of {self.partitions} partitions under 1MiB"
            )
        return share

    def engine_config(self, stored: Config | None = None) -> Config:
        """For a new engine, or for one that ran under `stored`.

        Added partitions shrink each share. An engine that no longer fits its own keeps several.
        """
        had = min(stored.limits.memory_bytes, service_bytes(self.config)) if stored else 0
        shares = math.ceil(min(self.needed, had) / self.share)
        memory = max(self.share, min(had, shares * self.share))
        return replace(self.config, limits=replace(self.config.limits, memory=memory))


def service_bytes(config: Config) -> int:
    """`limits.memory`. If that is left at its default, no more than the container can hold."""
    limits, container = config.limits, container_bytes()
    if container is None or limits.memory != type(limits)().memory:
        return limits.memory_bytes
    room = max((container - IDLE_BYTES) // PEAK_SHARE, container // 8)
    return min(limits.memory_bytes, room)


def container_bytes() -> int | None:
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            return int(Path(path).read_text())
    return None


def replica_bytes(engine_bytes: int) -> int:
    """What a replica needs, if its engines count so many bytes together."""
    return IDLE_BYTES + PEAK_SHARE * engine_bytes


def container_warning(config: Config) -> str | None:
    """If the limits allow more than this container does, a sentence that says so."""
    most, container = replica_bytes(service_bytes(config)), container_bytes()
    if container is None or most <= container:
        return None
    return (
        f"this container may use {in_mib(container)}, but limits.memory lets a replica that holds "
        f"every partition reach {in_mib(most)}"
    )


def in_mib(size: int) -> str:
    return f"{-(-size // MIB):,} MiB"
