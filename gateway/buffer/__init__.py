"""Where accepted events wait for their targets: one engine, on SQLite or on PostgreSQL.

Some words:
- An event's *position* is its id, which grows with the order of acceptance.
- Its *footprint* is the event cut down to the names of its jobs and datasets.
- Its *head* is what ordering needs of it: job, run, type, key name and footprint.
- *History* is the events that no target waits for and that are no dead letter.

An event is stored once, with a `pending` row for each target. The target's queue orders the heads
of its pending events and hands out those that wait for no related one. When delivery has finished
with the event, an `outcomes` row takes the place of the `pending` row. Once no target holds the
event it is history, which expires, or gives way when room is short.

`protocol.py` and `admin.py` say what a buffer does, and `factory.py` opens one. `engine/` does the
work for both databases; `sqlite/` and `postgres/` add what is particular to each.
"""
