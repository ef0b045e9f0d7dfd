"""What can go wrong with the cluster. Each message is one line that names the cause."""

from stream_cp_connectors.errors import Failure


class KafkaFailure(Failure):
    """The cluster did not do what was asked. Starting afresh may succeed."""


class NoAnswer(KafkaFailure):
    """A call was given up on. It may yet take effect."""


class KafkaRefusal(KafkaFailure):
    """The cluster turned down our credentials or request, and would do so again."""


class StateError(Failure):
    """The state in Kafka is damaged, incomplete or not ours to use."""
