"""The calibration topic, from which followers keep their copies. Nothing else depends on it.

1. Each partition of the service writes its threshold tables to the same partition of this topic,
   after the events that they reflect have been committed.
2. It writes in *rounds*, about one a second, of the tables that have changed. An empty round is a
   heartbeat.
3. A *full* round has every table, and whatever it leaves out is gone. One comes whenever a
   partition gets an owner, and once the other rounds outweigh the last.
4. Each record says where the newest complete full round starts. A follower reads from there, and
   the service soon deletes what lies before.
"""
