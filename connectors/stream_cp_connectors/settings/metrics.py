"""The `[metrics]` table of the config."""

from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from stream_cp.errors import ConfigError

Count = Annotated[int, msgspec.Meta(ge=0)]


class MetricsSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where to serve, and how many keys get series of their own."""

    listen: str = "127.0.0.1:9464"
    max_keys: Count = 500
    max_troubled_keys: Count = 100  # further keys, once they raise an alarm
    page: bool | None = None  # unset: on when listening on loopback
    forecasts: bool = False  # export the latest, which are raw values

    def __post_init__(self) -> None:
        self.address()

    def address(self) -> tuple[str, int]:
        """The host and port in `listen`. No host means every interface; port 0, any free port."""
        try:
            parts = urlsplit(f"//{self.listen}")
            if parts.port is not None and parts.netloc == self.listen:
                return parts.hostname or "0.0.0.0", parts.port
        except ValueError:
            pass
        raise ConfigError(f"listen must be HOST:PORT, such as 127.0.0.1:9464, not {self.listen!r}")
