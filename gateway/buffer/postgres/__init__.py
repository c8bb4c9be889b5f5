"""The buffer in PostgreSQL, for any number of replicas.

Every replica accepts events into the *inbox*, under one lock that gives them their order. One
replica, the *leader*, holds the *lease*. It moves the inbox into the engine's tables and is the
engine's one writer. The others pass operators' requests to it through the *relay*'s tables, so
replicas need no way to reach each other.

Invariants:
- The lease has an *epoch*, which grows at each change of holder. Each of the leader's transactions
  checks it, so a leader that has been replaced can write nothing.
- A leader begins no request to a target that could outlast its lease.
- Every commit is synced. A send then never follows an outcome that a restart could undo.
- Nothing lasts beyond a transaction, so a pooler may stand between us and the server.
"""
