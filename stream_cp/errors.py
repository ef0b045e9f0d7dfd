"""What the library raises. Each message is one line that names the cause."""


class ConfigError(ValueError):
    """A setting is unknown, out of range, or in conflict with another."""


class InputError(ValueError):
    """A table or a file cannot be used as it is."""


class SnapshotError(ValueError):
    """A snapshot is damaged, or comes from a newer release."""


class EngineFailed(RuntimeError):
    """An earlier error stopped the engine in the middle of an event, so its state is not whole."""


class RejectedEvent(ValueError):
    """An event was turned away whole, and changed no state."""
