"""Gives several files their names as one step, though the process may be killed between renames.

The renames are first listed in a file beside the state. Once that list has its name, the run has
happened: if it is killed, the next run with that state does the renames that are left.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from stream_cp.errors import InputError, SnapshotError
from stream_cp_connectors.files.draft import Draft

VERSION = 1


class Stamp(NamedTuple):
    """Tells one version of a file from the next."""

    size: int
    modified: int
    inode: int  # which is not stored: it may differ once the folder is mounted anew


class Commit(msgspec.Struct):
    """The list. Stored as JSON, with paths from the state's folder, which may be mounted anew."""

    version: int
    replaces: tuple[int, int] | None  # the state's size and time, before
    renames: list[tuple[bytes, bytes]]


def stamp_of(state: Path) -> Stamp | None:
    """None if there is no state yet."""
    if not state.exists():
        return None
    if not state.is_file():
        raise InputError(f"cannot keep the state in {state}: it is not an ordinary file")
    status = state.stat()
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ino)


def commit(drafts: Sequence[Draft], state: Path) -> None:
    """Publish finished drafts. The last must be the state's."""
    state = state.resolve()
    renames = [
        (_from(state.parent, hidden), _from(state.parent, target))
        for draft in drafts
        for hidden, target in draft.renames()
    ]
    stamp = stamp_of(state)
    unnamed = drafts[-1].hidden / _list_of(state).name
    with unnamed.open("wb") as file:
        file.write(msgspec.json.encode(Commit(VERSION, stamp and stamp[:2], renames)))
        file.flush()
        os.fsync(file.fileno())
    unnamed.replace(_list_of(state))
    for draft in drafts:
        draft.is_kept = True
    finish_commit(state)


def finish_commit(state: Path) -> bool:
    """Do the renames that are listed for this state, if any. Whether some were left."""
    state = state.resolve()
    try:
        listed = msgspec.json.decode(_list_of(state).read_bytes(), type=Commit)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except msgspec.DecodeError:
        raise SnapshotError(f"{_list_of(state)} is damaged") from None
    if listed.version > VERSION:
        raise SnapshotError(f"{_list_of(state)} was written by a newer release")
    renames = [[state.parent / os.fsdecode(path) for path in pair] for pair in listed.renames]
    stamp = stamp_of(state)
    # Otherwise the renames are done, or the user has put another state there.
    is_due = (stamp and stamp[:2]) == listed.replaces
    for hidden, target in renames if is_due else ():
        with suppress(FileNotFoundError):
            hidden.replace(target)
    for folder in {hidden.parent for hidden, _ in renames}:
        if folder.name.startswith(Draft.PREFIX):
            shutil.rmtree(folder, ignore_errors=True)
    _list_of(state).unlink(missing_ok=True)
    return is_due


def _list_of(state: Path) -> Path:
    return state.with_name(f".{state.name}.commit")


def _from(folder: Path, path: Path) -> bytes:
    whole = path.parent.resolve() / path.name
    is_same_drive = whole.anchor == folder.anchor
    return os.fsencode(os.path.relpath(whole, folder) if is_same_drive else whole)
