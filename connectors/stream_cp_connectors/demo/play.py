"""Plays the simulated chain through an engine, in real time."""

import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress

import msgspec
from rich.console import Console
from rich.live import Live

from stream_cp.engine import Engine
from stream_cp_connectors.demo.model import STORY_DAYS, SimulatedChain
from stream_cp_connectors.demo.screen import draw, note_text
from stream_cp_connectors.demo.story import Story, Tally, total
from stream_cp_connectors.prometheus.metrics import Metrics
from stream_cp_connectors.settings import Settings

STORY_SECONDS = 60


def play(settings: Settings, seconds: float) -> None:
    """Draw the story on a terminal, or print its narration anywhere else. Ctrl-C ends it."""
    console = Console(markup=False, highlight=False)
    engine = Engine(settings.engine)
    chain, story = SimulatedChain(settings.engine.seed), Story(settings.engine.coverage)
    # The page shows raw values, but these are simulated.
    page = settings.metrics.page is not False
    metrics = Metrics(msgspec.structs.replace(settings.metrics, page=page), settings.engine)
    live = Live(console=console, auto_refresh=False) if console.is_terminal else None
    overall = Tally()
    with metrics.serve() as url, live or nullcontext(), suppress(KeyboardInterrupt):
        metrics.service.ready = True
        if not live:
            console.print(f"Live page and /metrics at {url}")
        for is_on_time in _days(seconds):
            batches = [engine.process(events) for events in chain.next_day()]
            for results in batches:
                metrics.record(results)
            metrics.refresh([engine])
            notes = story.record(chain.day, batches)
            overall = total([overall, *(days[-1] for days in story.days.values())])
            if not live:
                for note in notes:
                    console.print(note_text(note), soft_wrap=True)
            elif is_on_time or notes or (chain.day + 1) % STORY_DAYS == 0:
                live.update(draw(story, url, console.size), refresh=True)
    console.print(
        f"\n {overall.coverage:.1%} of {overall.labels:,} intervals covered; "
        f"incidents: {story.incidents.total}.\n Now try your own: stream-cp replay FILE"
    )


def _days(seconds: float) -> Iterator[bool]:
    """Waits for each day's turn, and tells whether it had to."""
    rate = STORY_DAYS / min(seconds, STORY_SECONDS)
    yield True  # the first two days may wait for kernels to compile, so the clock starts after them
    yield True
    start, done = time.monotonic(), 2
    while done < seconds * rate - 0.5:
        early = start + (done - 1) / rate - time.monotonic()
        time.sleep(max(0.0, early))
        done += 1
        yield early > 0
