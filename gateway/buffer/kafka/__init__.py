"""The buffer on Kafka, shared by any number of replicas.

    <topic>                events, keyed by job; each target reads it as the group <topic>.<target>
    <topic>.state          compacted: targets, pauses, rewinds and the list of dead letters
    <topic>.dead-letters   compacted: the dead letters' events, long checkpoints and run states

Invariants:
- A job's events are in one partition, and one replica at a time sends from it (group_member.py).
- A record that the broker wrote after its deadline got 503, and is never sent (writer.py).
- An event waits until a commit covers the related events of other runs (committer.py).
- The run states that an outcome set are stored before it is committed (run_state_store.py).
- A checkpoint never passes an event whose outcome is not durable. Resuming from any checkpoint
  repeats, with each event, all later ones of its partition that are related to it (resend.py).
"""
