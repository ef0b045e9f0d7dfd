// Champion and challenger: the verdict on each two versions, and how each one's intervals do.

const LOSSES = { mae: "Mean absolute error", brier: "Brier score" };
const COMPARISONS_SHOWN = 6;

function comparisonFigure({ versions, losses, loss, pairs, better, lower, upper }, whose) {
  const worse = versions.find((version) => version !== better);
  const verdict =
    better == null
      ? `No clear difference between ${versions.join(" and ")} so far`
      : `${better} is better than ${worse}`;
  const row = (name, i) => ({
    name,
    value: losses[i],
    text: rough(losses[i]),
    tone: name === better ? "best" : "none",
  });
  const [from, to] = better === versions[1] ? [-upper, -lower] : [lower, upper];
  const gap = better == null ? `${versions[1]} less ${versions[0]}` : "the gap";
  const bounds = lower == null ? "" : ` With 95% confidence, ${gap} lies between ${rough(from)} and ${rough(to)}.`;
  const note = `${LOSSES[loss]}, on the same ${counted(pairs, "label")}.${bounds}`;
  const caption = { id: `comparison-${JSON.stringify(versions)}`, title: verdict, whose, note };
  return figure(caption, bars(versions.map(row), Math.max(...losses) || 1));
}

function versionFigures(view, whose) {
  const named = view.versions.map((part) => ({ ...part, name: part.stream[0] ?? "no version" }));
  const more = ({ labels, width }) =>
    `${counted(labels, "label")}, ${view.classifier ? "size" : "width"} ${rough(width)}`;
  const caption = { id: "versions", title: "Coverage by version", whose, legend: [["tick", "target"]] };
  return [
    ...view.comparisons.slice(0, COMPARISONS_SHOWN).map((each) => comparisonFigure(each, whose)),
    named.some((part) => part.coverage != null) && figure(caption, coverageBars(named.slice(-12), view, more)),
  ];
}
