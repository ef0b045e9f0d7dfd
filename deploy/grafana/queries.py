"""The PromQL that the dashboards are made of. It reads raw metrics and needs no rules."""

from collections.abc import Callable

Where = tuple[str, ...]
"""Label matchers. A series is wanted if it fits one of them."""

# Outside Kubernetes there is no namespace, and an empty one matches that.
SERVICE = "job=${job:doublequote}, namespace=${namespace:doublequote}"
ALL: Where = (SERVICE,)
# Grafana has no way to quote every text for PromQL, but percent-encoding leaves nothing to quote.
KEY: Where = (
    f'{SERVICE}, key="${{key:percentencode}}", key_encoded=""',
    f'{SERVICE}, key_encoded="${{key:percentencode}}", key_encoded!=""',
)
POOLS: Where = (f'{SERVICE}, key="*", scope!="", joined=""',)
PART = "model_version, group, horizon"
NAME = f"key, {PART}"
PART_LEGEND = "{{model_version}} {{group}} {{horizon}}"
NAME_LEGEND = "{{key}} " + PART_LEGEND
TARGET = f"min(stream_cp_coverage_target_ratio{{{SERVICE}}})"

_SUBJECT = "key, scope, pool, segment"  # whose an incident is


def having(where: Where, matchers: str) -> Where:
    """Only those of the series that fit these matchers too."""
    return tuple(f"{each}, {matchers}" for each in where)


def _over(metric: str, where: Where, by: str, how: str, read: Callable[[str], str] = str) -> str:
    series = " or ".join(read(f"stream_cp_{metric}{{{each}}}") for each in where)
    return f"{how} by ({by}) ({series})"


def total(metric: str, where: Where = ALL, by: str = "", how: str = "sum") -> str:
    """A gauge, over all replicas."""
    return _over(metric, where, by, how)


def rate(metric: str, where: Where = ALL, by: str = "") -> str:
    """A counter's growth each second, over all replicas."""
    return _over(metric, where, by, "sum", "rate({}[$__rate_interval])".format)


def increase(metric: str, where: Where = ALL, by: str = "") -> str:
    """A counter's growth in the chosen window, over all replicas."""
    return _over(metric, where, by, "sum", "increase({}[$window])".format)


def latest(metric: str, where: Where = ALL, by: str = "") -> str:
    """A time in milliseconds, as Grafana wants. It outlasts a restart within the time range."""
    return f"1000 * ({_over(metric, where, by, 'max', 'max_over_time({}[$__range])'.format)} > 0)"


def of_replicas(query: str) -> str:
    """On Kubernetes a job may hold other pods, which have `process_*` metrics too."""
    return f"{query} and on (instance) stream_cp_ready{{{SERVICE}}}"


def ratio(part: str, whole: str, where: Where = ALL, by: str = "") -> str:
    """One counter's growth over another's; absent where the second stood still."""
    return f"{increase(part, where, by)} / ({increase(whole, where, by)} > 0)"


def coverage(where: Where = ALL, by: str = "") -> str:
    """Of bounded intervals: an unbounded one covers, but says nothing."""
    return ratio("bounded_covered_total", "bounded_labels_total", where, by)


def unbounded(where: Where = ALL, by: str = "") -> str:
    return ratio("unbounded_total", "predictions_total", where, by)


def mean(summary: str, where: Where = ALL, by: str = "") -> str:
    return ratio(f"{summary}_sum", f"{summary}_count", where, by)


def quantile(level: float, metric: str) -> str:
    return f"histogram_quantile({level}, {increase(f'{metric}_bucket', by='le')})"


def impact(where: Where = ALL, by: str = "") -> str:
    """How many more labels were missed than the promise allows."""
    labels, covered = (increase(f"bounded_{n}_total", where, by) for n in ("labels", "covered"))
    return f"(scalar({TARGET}) * {labels} - {covered})"


def last_alarm(where: Where, by: str) -> str:
    return latest("last_alarm_timestamp_seconds", where, by)


def open_subjects() -> str:
    """1 for each key, segment and pool with an incident of its own now."""
    joined = last_alarm(having(ALL, 'joined="true"'), "key")
    own = last_alarm(having(ALL, 'joined="", level!="info"'), "key")
    only_joined = f"({joined} unless {joined} < {own})"
    return f"({total('incident_open', ALL, _SUBJECT, 'max')} == 1 unless on (key) {only_joined})"


def incidents(are_open: bool) -> str:
    """The latest alarm of each subject. An open one whose alarms are out of range has time 0."""
    facts = f"{_SUBJECT}, level, summary, onset"
    harmful = having(ALL, 'joined="", level!="info"')
    rows = f"topk by ({_SUBJECT}) (1, {last_alarm(harmful, facts)})"
    now = open_subjects()
    if are_open:
        rows = f"({rows} and on ({_SUBJECT}) {now}) or on ({_SUBJECT}) 0 * {now}"
    else:
        rows = f"{rows} unless on ({_SUBJECT}) {now}"
    return f'label_replace({rows}, "key", "", "key", "[*]")'  # it is no key to link to


def latest_forecast(part: str) -> str:
    """By horizon, for the version and group of the key that forecast last."""
    position = total("latest_forecast_position", KEY, "instance, model_version, group", "max")
    values = total("latest_forecast", having(KEY, f'part="{part}"'), f"instance, {PART}", "max")
    chosen = f"{values} and on (instance, model_version, group) topk(1, {position})"
    return f"max by (horizon) ({chosen})"


def horizon_lengths(of: str) -> str:
    """What to sort the horizons in a query's result by."""
    return f"{total('horizon_length', by='horizon', how='max')} and on (horizon) ({of})"
