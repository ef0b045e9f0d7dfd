"""Intervals that change nothing: from a copy of one slot, or from tables of thresholds.

| module | job |
|---|---|
| `copies` | copying a slot and its pool, on top of the engine's own heap |
| `preview` | an engine that runs each prediction on such a copy, for `Monitor.peek` |
| `tables` | the layout of a slot's threshold table |
| `tabulation`, `changes` | making an engine's tables, and telling which are out of date |
| `replica`, `lookup` | an engine that issues from tables alone, for a follower |
"""
