"""Starts the service, starts it afresh after a failure, and stops it when told to."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import TypeVar

from stream_cp.engine import Engine
from stream_cp.engine.inputs.names import DEFAULT_KEY
from stream_cp.engine.preview.changes import ChangeTracker
from stream_cp_connectors.kafka import logs
from stream_cp_connectors.kafka.backlog import watching_backlog
from stream_cp_connectors.kafka.clients import connect
from stream_cp_connectors.kafka.clients.interface import Cluster, Member, Reader
from stream_cp_connectors.kafka.copartitioning import diagnose_newest
from stream_cp_connectors.kafka.decoder import MessageDecoder
from stream_cp_connectors.kafka.errors import KafkaFailure, KafkaRefusal
from stream_cp_connectors.kafka.history import History
from stream_cp_connectors.kafka.memory import container_warning, in_mib, service_bytes
from stream_cp_connectors.kafka.preflight import preflight
from stream_cp_connectors.kafka.session import Context, Session
from stream_cp_connectors.kafka.topics import TopicMismatch, Topology, prepare
from stream_cp_connectors.kafka.transactions import Transactions
from stream_cp_connectors.prometheus.metrics import Metrics
from stream_cp_connectors.settings import Settings

Closable = Cluster | Member | Reader | Transactions
Client = TypeVar("Client", bound=Closable)

RETRY_SECONDS = 1
CLOSE_SECONDS = 5


def serve(settings: Settings, stopping: Event) -> None:
    """Run until `stopping` is set. What is wrong at the start is an error; later, it is retried."""
    logs.log_as_json()
    path = settings.kafka.history_file
    history = History(Path(path), settings) if path else None
    metrics = Metrics(settings.metrics, settings.engine)
    context = Context(settings, MessageDecoder(settings), history, metrics, stopping)
    with metrics.serve() as url, ExitStack() as stack:
        with closing(connect(settings.kafka)) as cluster:
            stack.enter_context(watching_backlog(settings.kafka, metrics.service))
            preflight(cluster, settings)
            topology = prepare(cluster, settings)
            _check_partitioning(cluster, topology, context.decoder)
        if warning := container_warning(settings.engine):
            logs.warning(warning)
        kafka, memory = settings.kafka, in_mib(service_bytes(settings.engine))
        logs.info("starting", metrics=url, group=kafka.group, client=kafka.client, memory=memory)
        _compile(settings)
        gc.freeze()  # or each batch's many messages would have the collector walk every module
        # Kept across sessions, so that each aborts at once what the last one left open.
        transactional_id = settings.kafka.new_transactional_id()
        while not stopping.is_set():
            try:
                with _session(context, transactional_id) as session:
                    session.run()
            except KafkaRefusal:
                raise
            except (KafkaFailure, TopicMismatch) as failure:
                logs.warning("starting afresh from the last commit", error=str(failure))
                metrics.refresh([])
                stopping.wait(RETRY_SECONDS)
    logs.info("stopped")


@contextmanager
def _session(context: Context, transactional_id: str) -> Iterator[Session]:
    clients: list[Closable] = []

    def opened(client: Client) -> Client:
        clients.append(client)
        return client

    try:
        cluster = opened(connect(context.settings.kafka))
        topology = prepare(cluster, context.settings)
        topics = list(dict.fromkeys([topology.lead, *topology.kafka.user_topics]))
        reader = opened(cluster.reader())
        transactions = opened(Transactions(cluster, reader, topology, transactional_id))
        member = opened(cluster.member(topics))
        yield Session(context, topology, cluster, member, reader, transactions)
    finally:
        context.metrics.service.ready, context.metrics.service.lag = False, {}
        # After a failure a client may be waiting for a dead broker: it need not hold us up.
        _close(clients, CLOSE_SECONDS if context.stopping.is_set() else RETRY_SECONDS)


def _close(clients: Sequence[Closable], seconds: float) -> None:
    threads = [Thread(target=client.close, daemon=True) for client in clients]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))


def _compile(settings: Settings) -> None:
    """Load the kernels before joining the group, where compiling would hold up the others."""
    engine = Engine(settings.engine)
    results = engine.process({"prediction": [0.0], "label": [0.0]})
    Metrics(settings.metrics, settings.engine).record(results)
    if settings.kafka.followers:
        ChangeTracker(engine)
    engine.reset(DEFAULT_KEY)


def _check_partitioning(cluster: Cluster, topology: Topology, decoder: MessageDecoder) -> None:
    """A first start is refused while no label has been wasted. A restart must not be held up."""
    diagnosis = diagnose_newest(cluster, topology, decoder)
    state = [topology.place("state", shard) for shard in range(topology.shards)]
    if diagnosis.misplaced and not any(end for _, end in cluster.bounds(state).values()):
        raise TopicMismatch(diagnosis.misplaced)
    for finding in filter(None, diagnosis):
        logs.warning(finding)
