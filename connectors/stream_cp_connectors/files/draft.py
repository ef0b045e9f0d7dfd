"""Writes files so that earlier results stay until the new ones are whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from stream_cp_connectors.errors import InputError


class Draft:
    """Files that are written under hidden names, and take their own names only when published."""

    PREFIX = ".stream-cp-"
    is_kept = False  # whether a commit has taken the files over

    def __init__(self, folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
        self.folder = folder
        self._names = list(names)
        for target, source in product([folder / name for name in self._names], inputs):
            if target.exists() and not target.is_file():
                raise InputError(f"cannot write {target}: it is not an ordinary file")
            if target.exists() and source.exists() and target.samefile(source):
                raise InputError(f"{target} is an input, and would be overwritten")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.hidden = Path(tempfile.mkdtemp(prefix=self.PREFIX, dir=self.folder))
        except OSError as error:
            raise InputError(
                f"cannot write in the folder {self.folder}: {error.strerror}"
            ) from None
        self.files = [(self.hidden / name).open("wb") for name in self._names]

    def close(self) -> None:
        """Remove whatever was not published."""
        for file in self.files:
            with suppress(OSError):  # whatever is still unwritten is not wanted
                file.close()
        if not self.is_kept:
            shutil.rmtree(self.hidden)

    def finish(self) -> None:
        """Put all that was written on the disk, so that only the renaming is left."""
        for file in self.files:
            if not file.closed:
                file.flush()
                os.fsync(file.fileno())
                file.close()

    def publish(self, failed: bool = False) -> Path:
        """Returns where the files went: for a failed run, to `failed/` rather than over others."""
        self.finish()
        folder = self.folder
        if failed and any((folder / name).exists() for name in self._names):
            folder /= "failed"
            folder.mkdir(exist_ok=True)
        for hidden, target in self.renames(folder):
            hidden.replace(target)
        return folder

    def renames(self, folder: Path | None = None) -> list[tuple[Path, Path]]:
        """Each file and the name that it is to take. It gets the mode of what it replaces."""
        pairs = [(self.hidden / name, (folder or self.folder) / name) for name in self._names]
        for hidden, target in pairs:
            if target.exists():
                shutil.copymode(target, hidden)
        return pairs
