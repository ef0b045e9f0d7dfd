"""For long runs to preload: replicas then fork with the kernels and both clients loaded."""

import gc

import stream_cp_connectors.kafka.clients.kafka_python  # noqa: F401
from stream_cp_connectors.kafka.service import _compile
from stream_cp_connectors.settings import load_settings

_compile(load_settings(None, []))
gc.freeze()
