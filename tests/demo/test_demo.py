import io
import re

from rich.console import Console, ConsoleDimensions

from stream_cp.config import parse_config
from stream_cp.engine import Engine
from stream_cp_connectors.cli import execute
from stream_cp_connectors.demo.model import STORY_DAYS, SimulatedChain
from stream_cp_connectors.demo.screen import draw
from stream_cp_connectors.demo.story import Story


def test_one_region_breaks_in_one_incident_and_its_intervals_widen_and_recover(capsys):
    assert execute(["demo", "--seconds", "0.5", "--set", "metrics.listen=127.0.0.1:0"]) == 0
    before, while_broken, after = re.split("model breaks|is mended", capsys.readouterr().out)
    assert "http://127.0.0.1:" in before
    assert re.search("Incident: .* in 12 keys with region south", while_broken)
    growth = re.search(r"falls to.*is back at.* ([\d.]+) times as wide", while_broken, re.DOTALL)
    assert float(growth[1]) > 1.5
    assert "The incident ends for region south" in after
    assert "narrow again" in after
    assert "incidents: 1." in after


def test_the_screen_fits_the_terminal():
    engine = Engine(parse_config({"drift": {"segments": ["region"]}}))
    chain, story = SimulatedChain(0), Story(0.9)
    for day in range(STORY_DAYS + 2):
        story.record(day, [engine.process(events) for events in chain.next_day()])
        if day not in (0, 1, 60, STORY_DAYS - 1, STORY_DAYS, STORY_DAYS + 1):
            continue
        for size in map(ConsoleDimensions._make, [(80, 24), (60, 31), (200, 60)]):
            console = Console(width=size.width, height=size.height, file=io.StringIO())
            console.print(draw(story, "http://127.0.0.1:9464", size))
            screen = console.file.getvalue()
            assert screen.count("\n") < size.height
            assert bool(re.search(r"^ south .* incident", screen, re.MULTILINE)) == (day == 60)
