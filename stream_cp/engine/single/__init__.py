"""One event at a time, through the same kernels as a batch.

| module | job |
|---|---|
| `entry` | the Python side, and the rules for threads and Ctrl-C. Start here |
| `offers` | the compiled calls that `Monitor` makes |
| `reading`, `fields`, `datetimes` | the caller's objects, into the one row that `layout` declares |
| `shapes`, `words`, `horizons` | what Python works out once, for the compiled calls to look up |
| `answering` | the `Interval` and the `Outcome` |

The compiled calls run no Python code. So no other thread and no signal handler can come between
their first write and their last, and they need no lock.
"""
