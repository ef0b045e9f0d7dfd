"""Intervals inside a request, from a copy of the Kafka service's calibration."""

from stream_cp_connectors.follower.follower import Follower

__all__ = ["Follower"]
