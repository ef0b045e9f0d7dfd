import numpy as np
import pyarrow as pa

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
