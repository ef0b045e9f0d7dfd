import math

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from stream_cp_connectors.prometheus.exposition import Family, Sample, expose, label_text

ROWS = st.lists(st.tuples(st.text('a\\"\né{} '), st.integers(0, 2**53), st.floats()), max_size=6)


@settings(derandomize=True, deadline=None)
@given(ROWS)
@example([("a", 1, math.nan), ("b", 2, 0.5)])
def test_every_value_and_label_reads_back_and_a_nan_has_no_line(rows):
    keys, counts, figures = zip(*rows, strict=True) if rows else ((), (), ())
    samples = [
        Sample(np.array(counts), "", {"of": "c"}),
        Sample(np.array(figures), "", {"of": "f"}),
    ]
    label_sets = [label_text({"key": key}) for key in keys]
    text = b"".join(expose([Family("x", "gauge", "Help.", samples)] * 2, label_sets)).decode()

    found = [(s.labels, s.value) for f in text_string_to_metric_families(text) for s in f.samples]
    expected = [
        ({"key": key, "of": kind}, value)
        for key, *values in rows
        for kind, value in zip("cf", values, strict=True)
        if not math.isnan(value)
    ]
    assert found == expected * 2
