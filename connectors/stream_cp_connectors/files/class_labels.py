"""A classifier's labels in CSV, where a missing value or a number is text like any class."""

import pyarrow as pa

from stream_cp.config import Config
from stream_cp.scores.codes import class_code, plain_number
from stream_cp.tables.layouts import Outputs
from stream_cp.values.scalars import class_name, number_text

# Fewer than for numbers, since "none" and "-" are common names for a class.
_MISSING = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"])


class ClassLabels:
    """Reads `NA` as no label, and `1.00e+00` as the class 1, unless the model has such a class.

    Args:
        outputs: What the model predicts.
        config: The engine's settings.
    """

    def __init__(self, outputs: Outputs, config: Config) -> None:
        names = outputs.classes or config.score.binary_classes
        self._codes = set(map(class_code, names))

    def read(self, labels: pa.Array) -> pa.Array:
        """A column of text, with a null for each missing label."""
        encoded = labels.dictionary_encode()
        written = encoded.dictionary.to_pylist()
        meant = list(map(self._meaning, written))
        return labels if meant == written else pa.array(meant, labels.type).take(encoded.indices)

    def _meaning(self, label: str) -> str | None:
        if class_code(label) in self._codes:
            return label
        if (number := plain_number(number_text(label))) in self._codes:
            return class_name(number)
        return None if label.lower() in _MISSING else label
