"""The buffer on a local disk.

Invariants:
- An event and its `pending` row for each target are written in one synced transaction.
- A `pending` row goes only in the transaction that records its outcome or its dead letter.
- An event is deleted only from `settled`, which it enters when no target holds it.
- With no target in the config, events are pending for a placeholder: see unrouted.py.
- A damaged file is never mended in place: all that can be read is copied to a new one.
- One thread writes. Its transactions are short, since producers wait behind them.
"""
