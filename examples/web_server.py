"""A model server that returns an interval with each prediction, and has it judged.

Start `stream-cp run --config stream-cp.toml`, and then, in the folder of that config:

    uvicorn --app-dir examples web_server:app --workers 4
"""

import json
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

from confluent_kafka import Producer
from fastapi import FastAPI, HTTPException, Query, Request

from stream_cp.errors import RejectedEvent
from stream_cp_connectors import Follower
from stream_cp_connectors.settings import load_settings

CONFIG = Path("stream-cp.toml")
SETTINGS = load_settings(CONFIG)
KAFKA = SETTINGS.kafka
Number = Annotated[float, Query(allow_inf_nan=False)]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Each worker has its own follower and producer."""
    options = {"bootstrap.servers": KAFKA.bootstrap_servers, "partitioner": "murmur2_random"}
    app.state.producer = Producer(options | {"enable.idempotence": True})
    with Follower(CONFIG) as app.state.follower:
        yield
    app.state.producer.flush(10)


app = FastAPI(lifespan=lifespan)


def delivery_minutes(kilometres: float) -> float:
    """Your model goes here."""
    return 10 + 3 * kilometres


def renamed(event: dict[str, Any]) -> dict[str, Any]:
    """The event under the names in the config's `[fields]`, which are what the service reads."""
    message: dict[str, Any] = {}
    for name, value in event.items():
        *outer, own = SETTINGS.fields[name].path
        reduce(lambda parent, step: parent.setdefault(step, {}), outer, message)[own] = value
    return message


def send(request: Request, topic: str, event: dict[str, Any]) -> None:
    """Never wait for Kafka. If it is away for so long that the queue fills, drop the event."""
    producer = request.app.state.producer
    producer.poll(0)
    try:
        producer.produce(topic, json.dumps(renamed(event)), event["key"])
    except BufferError:
        print(f"the event {event['id']} was not sent")


@app.post("/estimates")
async def estimate(request: Request, city: str, kilometres: Number) -> dict[str, Any]:
    minutes = delivery_minutes(kilometres)
    try:
        interval = request.app.state.follower.interval(minutes, key=city)
    except RejectedEvent as error:
        raise HTTPException(422, str(error)) from None
    event = {"id": uuid.uuid4().hex, "key": city, "prediction": minutes}
    send(request, KAFKA.predictions_topic, event | interval.served)
    return {"id": event["id"], "minutes": minutes, "worker": os.getpid()} | interval.to_dict()


@app.post("/deliveries")
async def delivered(request: Request, id: str, city: str, minutes: Number) -> None:
    send(request, KAFKA.labels_topic, {"id": id, "key": city, "label": minutes})


@app.get("/health")
async def health(request: Request) -> dict[str, Any]:
    """A stale worker still answers, so this reports and does not fail."""
    return {"worker": os.getpid(), "staleness": request.app.state.follower.staleness}
