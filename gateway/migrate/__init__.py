"""Moves stopped buffers into a new one.

A *source* is an old buffer, which is only read. It has one or more *logs*, each a sequence of
events in the order accepted: a SQLite buffer has one, and a Kafka buffer has one for each
partition. An event's *position* is its place in its log.

The logs are merged by time of acceptance, and each event gets a new id. It is stored together with
what it was at each target: pending, finished or a dead letter. Every batch is one transaction that
also says how far each log has been read, so a migration that is killed goes on from there. All else
that refers to positions follows, in steps that can be repeated: the states of runs, and what is
remembered of deleted events. Only then is the migration marked as done, and may a gateway deliver.
"""
