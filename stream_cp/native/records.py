"""Declaring the records that hold all state."""

from typing import Any, TypeAlias

import numpy as np

Record: TypeAlias = Any
"""One record, as a kernel sees it: a reference whose fields are attributes."""

Layout: TypeAlias = np.dtype[np.void]


def record(**fields: Any) -> Layout:
    """A record's layout. A field is a numpy type, another layout, or `(type, length)`."""
    return np.dtype(list(fields.items()), align=True)


def extended(layout: Layout, **fields: Any) -> Layout:
    """A record that starts as `layout` does, and so can pass for one."""
    return record(**{name: layout[name] for name in layout.names or ()}, **fields)


def tagged(layout: Layout, **tags: Any) -> Layout:
    """The same layout, with notes for `tag_of`. Kernels do not see them."""
    return np.dtype(layout, metadata=tags)


def tag_of(layout: np.dtype[Any], name: str) -> Any:
    return layout.metadata.get(name) if layout.metadata else None


def offset_of(layout: Layout, field: str) -> int:
    """How many bytes into its record a field starts."""
    assert layout.fields
    return layout.fields[field][1]


def offsets_of(layout: np.dtype[Any], wanted: Layout) -> list[int]:
    """Where each `wanted` record starts within `layout`, at any depth."""
    if layout == wanted:
        return [0]
    if layout.subdtype and layout.base.names:
        inside = offsets_of(layout.base, wanted)
        starts = range(0, layout.itemsize, max(layout.base.itemsize, 1))
        return [start + offset for start in starts for offset in inside]
    return [
        offset_of(layout, name) + offset
        for name in layout.names or ()
        for offset in offsets_of(layout[name], wanted)
    ]


NOTHING = record(unused=(np.uint8, 0))
