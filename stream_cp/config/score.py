"""The `[score]` table, and the forms that a model's output may take."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from stream_cp.config.section import Section, Share
from stream_cp.errors import ConfigError

MOST_VALUES = 50_000  # classes, samples, quantiles or grid points in one prediction
MOST_OWN_THRESHOLDS = 1000  # classes in one prediction, if each is calibrated apart

# What a form gives for a threshold.
INTERVAL, UNION, CLASSES, THRESHOLD = range(4)


class Form(NamedTuple):
    """One form of output: the module with its score, and the event fields that it is read from."""

    module: str
    kinds: tuple[str, ...]  # the values of `score.kind` that take it
    numbers: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()  # the forecast's `values`, and perhaps their `support`
    spare_lists: int = 0  # of the same length, for the score to fill
    gives: int = INTERVAL
    demand: str = ""  # besides finite numbers; the reason given when `inspect` refuses

    @property
    def fields(self) -> tuple[str, ...]:
        return self.numbers + self.lists


# Snapshots store a key's form by its place here, so add new ones at the end.
FORMS = (
    Form("residual", ("absolute", "signed"), ("prediction",)),
    Form("normalized", ("normalized",), ("prediction", "scale"), demand="scale must be above 0"),
    Form("cqr", ("cqr",), ("quantile_low", "quantile_high")),
    Form(
        "quantiles",
        ("distributional",),
        lists=("quantiles",),
        spare_lists=1,
        demand="quantiles must be two or more, and one for each of score.levels if that is set",
    ),
    Form(
        "parametric",
        ("distributional",),
        ("mean", "std"),
        demand="a scale, std or shape must be above 0, and the median finite",
    ),
    Form(
        "density",
        ("density",),
        lists=("density", "grid"),
        gives=UNION,
        demand="the grid must rise, with two or more points and a density of 0 or more at each",
    ),
    Form("samples", ("samples",), lists=("samples",), gives=UNION),
    Form(
        "classes",
        ("lac", "aps", "raps"),
        lists=("probabilities",),
        spare_lists=2,
        gives=CLASSES,
        demand="probabilities must be from 0 to 1",
    ),
    Form("given", ("given",), ("score",), gives=THRESHOLD),
)
POINT = 0
# The scores that `auto` chooses among. Any other must be asked for by its kind.
_AUTOMATIC = {
    *("residual", "normalized", "cqr", "quantiles", "parametric"),
    *("density", "samples", "classes", "given"),
}
PARAMETERS = {
    "normal": ("mean", "std"),
    "lognormal": ("location", "scale"),
    "laplace": ("location", "scale"),
    "logistic": ("location", "scale"),
    "student_t": ("location", "scale", "shape"),
    "gamma": ("shape", "scale"),
    "weibull": ("shape", "scale"),
}
_KINDS = ("auto", *dict.fromkeys(kind for form in FORMS for kind in form.kinds))
_READ_BY = {
    "levels": ("auto", "distributional"),
    "distribution": ("auto", "distributional"),
    "grid": ("auto", "density"),
    "positive_class": ("auto", "aps", "raps", "lac"),
    "randomized": ("aps", "raps"),
    "penalty": ("raps",),
    "free_classes": ("raps",),
}
_OPPOSITES = {"0": "1", "1": "0", "true": "false", "false": "true"}
NOT = "not "  # before the positive class, it names all the others

Edge = Annotated[float, Meta(ge=-1e100, le=1e100)]


class AllBut(str):
    """The name of a negative class that holds every label but the positive one."""

    @property
    def positive(self) -> str:
        return self.removeprefix(NOT)


def check_rising(values: Sequence[float], setting: str) -> None:
    if any(left >= right for left, right in itertools.pairwise(values)):
        raise ConfigError(f"{setting} must be in rising order, with no repeats")


class ScoreSettings(Section, frozen=True):
    """Which score to calibrate. With `auto`, each key takes the one that fits its fields."""

    kind: str = "auto"
    levels: tuple[Share, ...] = ()  # of `quantiles`; evenly spaced if not given
    distribution: Literal[
        "normal", "lognormal", "laplace", "logistic", "student_t", "gamma", "weibull"
    ] = "normal"
    grid: tuple[Edge, ...] = ()  # of `density`, in place of the events' own
    randomized: bool = True
    penalty: Annotated[float, Meta(ge=0, le=1e6)] = 0.01
    free_classes: Annotated[int, Meta(ge=0, le=MOST_VALUES)] = 2
    positive_class: str | int | bool = "1"  # whose chance a `probability` is

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ConfigError(f"score.kind must be one of {', '.join(_KINDS)}, not {self.kind!r}")
        for name in sorted(self.changed() - {"kind"}):
            if self.kind not in _READ_BY[name]:
                raise ConfigError(f"score.{name} needs score.kind = {_READ_BY[name][-1]!r}")
        for name in ("levels", "grid"):
            check_rising(getattr(self, name), f"score.{name}")
            if len(getattr(self, name)) == 1:
                raise ConfigError(f"score.{name} needs two or more entries")

    @property
    def binary_classes(self) -> tuple[str, str]:
        """The negative class and the positive one. Only 0 and 1 name each other."""
        positive = str(self.positive_class).strip()
        positive = positive.lower() if positive.lower() in _OPPOSITES else positive
        return _OPPOSITES.get(positive, AllBut(f"{NOT}{positive}")), positive

    def forms(self) -> dict[int, Form]:
        """The forms that `kind` allows, by number. An event takes the first that it has all of."""
        allowed = [
            at
            for at, form in enumerate(FORMS)
            if (form.module in _AUTOMATIC if self.kind == "auto" else self.kind in form.kinds)
        ]
        # Richer outputs beat a bare prediction, which beats columns that may be mere features.
        places = {"normalized": 1, "residual": 2, "given": 4}
        if self.distribution == "normal":
            places["parametric"] = 3
        allowed.sort(key=lambda at: places.get(FORMS[at].module, 0))
        return {at: self._adapt(FORMS[at]) for at in allowed}

    def _adapt(self, form: Form) -> Form:
        if form.module == "parametric":
            return form._replace(numbers=PARAMETERS[self.distribution])
        if form.module == "density" and self.grid:
            return form._replace(lists=("density",))
        return form
