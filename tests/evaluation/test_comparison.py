import numpy as np
import pytest

from stream_cp.config import parse_config
from stream_cp.evaluation.comparison import Scorecard, delay_labels, outcomes_of, ranking, score
from tests.calibrators.streams import events_of, noise


def test_a_delayed_interval_uses_only_labels_from_before_the_delay():
    config, labels = parse_config({"calibrator": {"method": "window"}}), noise(300)
    prompt, late = (outcomes_of(config, [events_of(labels, delay=delay)]) for delay in (0, 50))
    np.testing.assert_array_equal(late["upper"][50:], prompt["upper"][:-50])


def test_scores_by_hand():
    rows = [  # key, label, lower, upper
        (0, 9, -np.inf, np.inf),  # the warm-up
        (0, 1, 0, 2),
        (0, 3, 0, 2),
        (0, 2, 0, np.inf),  # counts as up to 9
        (1, 0, -np.inf, np.inf),  # the warm-up
        (1, -2, 0, 1),
    ]
    slot, label, lower, upper = np.array(rows).T
    covered = (lower <= label) & (label <= upper)
    outcomes = {"slot": slot.astype(int), "label": label, "lower": lower, "upper": upper}
    card = score(parse_config({}), outcomes | {"covered": covered, "size": upper - lower}, 1)
    assert card == pytest.approx(Scorecard(4, 0.5, 2 / 3, 14 / 4, (14 + 20 * 3) / 4, 0.25, 1 / 3))


def test_sets_that_were_not_calibrated_yet_earn_no_coverage():
    random, config = np.random.default_rng(0), parse_config({})
    chances = random.uniform(size=4000)
    events = {"probability": chances, "label": 1.0 * (random.uniform(size=4000) < chances)}
    card = score(config, outcomes_of(config, [delay_labels(events, 2000)]), 0)
    assert card.unbounded == pytest.approx(0.5, abs=0.02)
    assert card.coverage == pytest.approx(0.95, abs=0.015)
    assert card.bounded_coverage == pytest.approx(0.9, abs=0.03)
    assert card.worst_class[0] == pytest.approx(1000, rel=0.1)


def test_a_sharp_method_that_does_not_cover_ranks_last():
    cards = {
        name: Scorecard(10_000, coverage, 0.5, 1.0, interval_score, 0.0, coverage)
        for name, coverage, interval_score in [
            ("bold", 0.85, 1),
            ("wide", 0.95, 3),
            ("fair", 0.89, 2),
        ]
    }
    assert list(ranking(cards, 0.9)) == ["fair", "wide", "bold"]


def test_unbounded_intervals_earn_no_rank():
    cards = {
        "blind": Scorecard(10_000, 1.0, 1.0, 1.0, 1.0, 1.0, None),
        "half blind": Scorecard(10_000, 0.9, 0.5, 1.0, 1.0, 0.5, 0.8),
        "fair": Scorecard(10_000, 0.9, 0.5, 1.0, 2.0, 0.0, 0.9),
    }
    assert list(ranking(cards, 0.9)) == ["fair", "half blind", "blind"]


def test_small_sets_that_miss_a_rare_class_rank_last():
    cards = {
        "small": Scorecard(10_000, 0.9, 0.8, 0.9, None, 0.0, 0.9, (100, 0.1)),
        "fair": Scorecard(10_000, 0.9, 0.8, 1.4, None, 0.0, 0.9, (100, 0.86)),
    }
    assert list(ranking(cards, 0.9)) == ["fair", "small"]
