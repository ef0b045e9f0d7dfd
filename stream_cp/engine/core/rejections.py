"""What became of each event, and the reasons for turning one away."""

from typing import NamedTuple

from stream_cp.config.score import FORMS, MOST_OWN_THRESHOLDS, MOST_VALUES
from stream_cp.engine.core.batch import LONGEST_TEXT

LARGEST = 1e100  # squares and sums of such numbers are still finite
LATEST = 1e11  # seconds; the year 5138

ISSUED, ACCEPTED = 0, 1  # with a new interval, or without
(
    UNREADABLE,
    EMPTY,
    BAD_PREDICTION,
    BAD_LABEL,
    BAD_TIMESTAMP,
    BAD_FEATURE,
    OUT_OF_BOUNDS,
    NO_ID,
    LONG_ID,
    REPEATED_ID,
    SECOND_LABEL,
    TOO_MANY_KEYS,
    TEXT_LABEL,
    OTHER_FORM,
    BAD_LENGTH,
    NO_TIME,
    BAD_TIME,
    BAD_FORECAST,  # plus the number of its form
) = range(2, 20)


class Rejection(NamedTuple):
    """Why an event was turned away: a short code to count by, and a sentence."""

    code: str
    reason: str


_NOT_FINITE = f"is NaN, infinite or beyond {LARGEST:g}"
REJECTIONS = {
    EMPTY: Rejection("missing_field", "the event has neither a prediction nor a label"),
    BAD_PREDICTION: Rejection("not_finite", f"the prediction {_NOT_FINITE}"),
    BAD_LABEL: Rejection("not_finite", f"the label {_NOT_FINITE}; leave it out if it is not known"),
    BAD_TIMESTAMP: Rejection("bad_timestamp", "the timestamp is not a time in epoch seconds"),
    BAD_FEATURE: Rejection("not_finite", f"a feature is infinite or beyond {LARGEST:g}"),
    OUT_OF_BOUNDS: Rejection("out_of_bounds", "the label is outside interval.minimum or .maximum"),
    NO_ID: Rejection(
        "missing_field", "a label without a prediction needs that prediction's id or target_time"
    ),
    NO_TIME: Rejection(
        "missing_field",
        "the prediction needs a timestamp, for label_time, join.label_delay or join.matures",
    ),
    BAD_TIME: Rejection("bad_timestamp", "target_time or label_time is not a time"),
    LONG_ID: Rejection("too_long", f"the id is longer than {LONGEST_TEXT} bytes"),
    REPEATED_ID: Rejection("repeated_id", "a prediction with this id and key is already pending"),
    SECOND_LABEL: Rejection(
        "second_label", "this id already has a label, and the first one is kept"
    ),
    TOO_MANY_KEYS: Rejection(
        "too_many_keys", "the key is new, and limits.keys or limits.memory is reached"
    ),
    TEXT_LABEL: Rejection("wrong_type", "label must be a number, since the prediction is a number"),
    OTHER_FORM: Rejection(
        "other_form",
        "this key's earlier predictions had other fields: use another key or model_version",
    ),
    BAD_LENGTH: Rejection(
        "bad_forecast",
        f"a prediction must list from 1 to {MOST_VALUES:,} values or classes; "
        f"at most {MOST_OWN_THRESHOLDS:,} if each class has its own threshold",
    ),
    **{
        BAD_FORECAST + number: Rejection("bad_forecast", form.demand)
        for number, form in enumerate(FORMS)
    },
}
