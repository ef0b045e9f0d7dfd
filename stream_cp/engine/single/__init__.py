"""One event at a time, through the same kernels as a batch. `entry` tells how.

`offers` are the compiled calls. They take an event through `reading`, or through `fields` by its
`shapes`, into the row that `layout` declares, and `answering` makes the caller's objects. They run
no Python code, so no other thread and no signal handler can come between their first write and
their last, and they need no lock.
"""
