"""The buffer in a file, for one process.

Producers wait behind the writer's transactions, so those are short. A damaged file is never mended
in place: `salvage/` copies all that can be read to a new one.
"""
