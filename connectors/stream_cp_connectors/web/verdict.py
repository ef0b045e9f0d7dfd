"""Says in plain words what is wrong, the worst first. Having no evidence is never good news."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream_cp.engine import Name
from stream_cp_connectors.triage.incidents import Incident, subject_of
from stream_cp_connectors.triage.series import Counts, Status, judge
from stream_cp_connectors.web.pictures import View
from stream_cp_connectors.web.survey import Survey

WORTH_A_WORD = 0.02  # the share of unbounded intervals
COLLAPSE = 3  # times the misses allowed, which series that move together seldom reach by chance

_JOINING = (
    "Coverage is measured on labels that find their prediction, by id or target time and key."
)
_BOUNDS = "An interval gets bounds only from labels that came before its prediction."


def verdict(survey: Survey, classifier: View | None) -> list[View]:
    """Findings, each with a `tone`, a `headline` and some `detail`. The first is the verdict."""
    if not survey.ranking.keys:
        headline = "Waiting for events" if survey.history.live else "No event was accepted"
        return [_finding("none", headline)]
    findings = _Findings(survey)
    found = [*findings.harm(), *findings.doubts(classifier["classes"] if classifier else ())]
    return found + findings.all_together(is_alone=not found)


class _Findings:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._ranking, self._live = survey, survey.ranking, survey.history.live
        streams = len(survey.names) / len(self._ranking.keys)
        effect = max(streams**0.5, self._ranking.overlap)
        self._together = Status(int(judge(survey.together, survey.target, design_effect=effect)))
        self._is, self._are = ("is", "are") if self._live else ("was", "were")
        self._since = " since the service started" * self._live
        self._open = [each for each in survey.incidents if each.is_open]

    def harm(self) -> Iterator[View]:
        if hurting := [each for each in self._open if each.hurts]:
            yield self._of_incidents("bad", hurting)
        history = self._survey.history
        if inherited := [*map(subject_of, history.inherited_scopes), *history.inherited_keys]:
            began = "this replica took it over" if self._live else "this run"
            headline = f"An incident is still open{self._whose(inherited, 'more')}"
            yield _finding("bad", headline, f"Its alarms came before {began}.")
        yield from self._collapse()
        short = self._keys_that_are(Status.BELOW_TARGET)
        if self._together == Status.BELOW_TARGET:
            alone = f"{len(short):,} of {len(self._ranking.keys):,} series {self._are} short alone."
            detail = self._coverage(), alone * (bool(short) and len(self._ranking.keys) > 1)
            yield _finding("bad", f"Coverage {self._is} below target", *detail)
        elif short:
            headline = f"Coverage {self._is} below target{self._whose(short)}"
            yield _finding("bad", headline, self._shortfall())

    def doubts(self, classes: Sequence[View]) -> Iterator[View]:
        unbounded = self._keys_that_are(Status.UNBOUNDED)
        if self._together == Status.UNBOUNDED:
            headline = f"Most intervals {self._are} unbounded"
            yield _finding("warn", headline, self._coverage(), _BOUNDS)
        elif unbounded:
            headline = f"Most intervals {self._are} unbounded{self._whose(unbounded)}"
            yield _finding("warn", headline, _BOUNDS)
        if short := [each for each in classes if each["status"] == Status.BELOW_TARGET]:
            name, labels, coverage = (short[0][field] for field in ("name", "labels", "coverage"))
            more = f" and {len(short) - 1:,} more" * (len(short) > 1)
            detail = f"{coverage:.1%} of its {labels:,} labels were covered."
            yield _finding("warn", f"Coverage {self._is} low for class {name}{more}", detail)
        if moved := [each for each in self._open if not each.hurts]:
            yield self._of_incidents("warn", moved, "No label has shown harm so far.")
        silent, series = int((self._ranking.counts.labels == 0).sum()), len(self._ranking.keys)
        if series / 2 <= silent < series:
            headline = f"{silent:,} of {series:,} series {'has' if silent == 1 else 'have'} had"
            yield _finding("warn", f"{headline} no label{self._since}", _JOINING)

    def all_together(self, is_alone: bool) -> list[View]:
        """What is left to say of coverage."""
        together, since = self._together, self._since
        if together in (Status.BELOW_TARGET, Status.UNBOUNDED):
            return []
        if together == Status.NO_LABELS:
            return [_finding("none", f"No prediction has had a label{since}", _JOINING)]
        if together == Status.TOO_FEW_LABELS:
            return [_finding("none", f"Too few labels{since} to judge coverage", _JOINING)]
        if together == Status.MAYBE_LOW:
            headline = f"Coverage {self._is} low, though perhaps by chance"
            return [_finding("warn", headline, self._coverage())]
        if not is_alone:
            headline = f"Overall coverage {self._is} on target"
            return [_finding("none", headline, self._coverage())]
        ended = sum(each.hurts for each in self._survey.incidents)
        unjudged = np.isin(self._ranking.status, [Status.NO_LABELS, Status.TOO_FEW_LABELS]).sum()
        caveat = f"Series with too few labels to be judged alone: {unjudged:,}." * bool(unjudged)
        if low := len(self._keys_that_are(Status.MAYBE_LOW)):
            caveat += f" Series that are low, though perhaps by chance: {low:,}."
        headline = "Coverage is on target" if self._live else "Coverage kept its promise"
        if ended and not self._live:
            headline += f", through {_counted(ended, 'incident')}"
            return [_finding("warn", headline, self._coverage(), caveat)]
        over = f"{_counted(ended, 'earlier incident')} {'is' if ended == 1 else 'are'} over."
        return [_finding("good", headline, self._coverage(), over * bool(ended), caveat)]

    def _collapse(self) -> Iterator[View]:
        """The latest labels weigh little in each series' counts, so they are judged alone."""
        fleet, target = self._survey.fleet, self._survey.target
        if not fleet or self._together == Status.BELOW_TARGET:
            return
        coverage, labels = fleet["coverage"][-1], fleet["n"][-1]
        status = judge(Counts(labels, labels, coverage * labels), target)
        if status == Status.BELOW_TARGET and 1 - coverage > COLLAPSE * (1 - target):
            headline = "Coverage has just fallen" if self._live else "Coverage fell at the end"
            detail = f"{coverage:.1%} of the last {labels:,} labels were covered."
            yield _finding("bad", headline, detail)

    def _of_incidents(self, tone: str, incidents: Sequence[Incident], advice: str = "") -> View:
        first, others = incidents[0], len(incidents) - 1
        where = f" in {first.subject}" if first.is_shared else self._whose([first.subject])
        more = f"{_counted(others, 'more incident')} {'is' if others == 1 else 'are'} open."
        detail = advice, more * bool(others)
        return _finding(tone, first.cause.headline + where, *detail) | {"incident": first.number}

    def _keys_that_are(self, status: Status) -> list[str]:
        return [self._ranking.keys[at] for at in np.flatnonzero(self._ranking.status == status)]

    def _whose(self, names: Sequence[str], others: str = "more series") -> str:
        if self._ranking.keys == [Name().key] == list(names):
            return ""
        return f" for {names[0]}" + f" and {len(names) - 1:,} {others}" * (len(names) > 1)

    def _shortfall(self) -> str:
        """Of the worst series, which may be short in one of its streams alone."""
        counts = Counts(*(column[0] for column in self._ranking.counts))
        if judge(counts, self._survey.target) == Status.BELOW_TARGET:
            return self._coverage(counts, "its ")
        return "One of its horizons, groups or versions misses far more than is allowed."

    def _coverage(self, counts: Counts | None = None, whose: str = "") -> str:
        labels, bounded, covered = counts or self._survey.together
        if bounded < 0.5:
            return f"No {'recent ' * self._live}label had a bounded interval."
        judged = "recent" if self._live else f"{bounded:,.0f}"
        text = f"{covered / bounded:.1%} of {whose}{judged} labels were covered"
        text += f", against a target of {100 * self._survey.target:g}%."
        if 1 - bounded / labels < WORTH_A_WORD:
            return text
        more = (
            f"Another {1 - bounded / labels:.1%}" if self._live else f"{labels - bounded:,.0f} more"
        )
        return f"{text} {more} had an unbounded interval."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _finding(tone: str, headline: str, *sentences: str) -> View:
    return {"tone": tone, "headline": headline, "detail": " ".join(filter(None, sentences))}
