import numpy as np
import pyarrow as pa
import pytest

from tests.engine.streams import records, window_monitor


def test_a_large_batch_gets_the_names_that_small_ones_get():
    rng, count = np.random.default_rng(0), 9000
    columns = {
        "prediction": rng.normal(size=count),
        "label": rng.normal(size=count),
        "key": rng.choice([None, "", " a", "x" * 300, *map(str, range(300)), "a"], count).tolist(),
        "group": rng.choice([None, "g"], count).tolist(),
        "horizon": rng.integers(5, size=count),
    }

    def run(size):
        monitor = window_monitor()
        parts = [
            records(
                monitor.process(
                    model_version="v",
                    **{name: each[at : at + size] for name, each in columns.items()},
                )
            )
            for at in range(0, count, size)
        ]
        return [[row for part in parts for row in part[kind]] for kind in (1, 3)]

    outcomes, rejected = run(3000)
    assert [outcomes, rejected] == run(150)
    assert {why.code for why in rejected} == {"too_long"}


def test_any_type_of_column_finds_the_same_slots():
    numbers, monitor = np.random.default_rng(0).permutation(5000), window_monitor()
    absent, expected = numbers == 7, [str(n) if n != 7 else "default" for n in numbers]
    texts = pa.array(numbers.astype(str), mask=absent)
    padded = pa.concat_arrays([texts[:3], texts])
    columns = texts, pa.array(numbers, mask=absent), padded[3:], padded.dictionary_encode()[3:]
    for keys in 2 * (*columns, texts.to_pylist()):
        results = monitor.process(np.zeros(5000), keys=keys)
        assert results.predictions_table()["key"].to_pylist() == expected
    assert monitor.counters()["keys"] == 5000


def test_keys_that_differ_in_any_one_byte_get_their_own_slots():
    keys = [f"{'x' * at}y{'x' * after}" for at in range(26) for after in range(26 - at)]
    keys += ["x" * length for length in range(1, 27)]
    monitor = window_monitor()
    for order in (keys, keys, keys[::-1]):
        results = monitor.process(np.zeros(len(keys)), keys=pa.array(order))
        assert results.predictions_table()["key"].to_pylist() == order


@pytest.mark.parametrize("column", [lambda keys: keys, pa.array], ids=["list", "Arrow"])
def test_a_round_that_is_nearly_the_last_one_gets_its_own_slots(column):
    keys, monitor = [f"k{n}" for n in range(300)], window_monitor()
    for row, key in [(0, "k0"), (0, "k0"), (299, "k7"), (5, None), (5, None), (5, "k5")]:
        keys[row] = key  # in place, as a caller may
        results = monitor.process(np.zeros(300), keys=column(keys))
        assert results.predictions_table()["key"].to_pylist() == [k or "default" for k in keys]
