"""Backfills on Spark: the Kafka service's engines, one for each partition, over a DataFrame.

1. `sources` reads the rows where they lie, and routes each event as a producer would.
2. `partition` sorts a partition's events on disk, and plays them through one engine.
3. Spark keeps what that gave on the executors' disks, as `parcels`. Each resulting DataFrame
   unpacks its own kind, so the engines run once for all of them.

A task reads only its input and writes only its output, so one that is retried changes nothing.
"""

from stream_cp_connectors.spark.driver import Replayed, replay

__all__ = ["Replayed", "replay"]
