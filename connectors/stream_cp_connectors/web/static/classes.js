// A classifier: coverage by class, the sizes of its sets, and its estimated and realised figures.

const FIGURE_NAMES = { auc: "AUC", accuracy: "Accuracy" };

/** Bars for named parts that each have a coverage, a status and some labels. */
function coverageBars(parts, { target, statuses }, more = ({ labels }) => counted(labels, "label")) {
  const row = (part) => ({
    ...part,
    value: part.coverage,
    text: share(part.coverage),
    more: more(part),
    tone: statuses[part.status][1],
  });
  return bars(parts.map(row), 1, target);
}

function classifierFigures(classifier, view, whose, prefix) {
  if (!classifier) return [];
  const { sizes, classes, class_count } = classifier;
  const sets = sizes.reduce((a, b) => a + b);
  const size = (amount, i) => ({
    name: i ? `${i}${i === sizes.length - 1 ? " or more" : ""} ${i === 1 ? "class" : "classes"}` : "empty",
    value: amount,
    text: share(amount / sets),
    more: counted(amount, "set"),
  });
  const shown = sizes.map(size).filter(({ value }) => value);
  const more = ({ labels, recall }) => `${counted(labels, "label")}, recall ${share(recall)}`;
  const spelt = (each) => (/^\d+$/.test(each.name) ? { ...each, name: `class ${each.name}` } : each);
  const byClass = {
    id: `${prefix}-classes`,
    title: "Coverage by class",
    whose,
    legend: [["tick", "target"]],
    note: class_count > classes.length && `The ${classes.length} least covered of ${whole(class_count)}.`,
  };
  return [
    classes.length && figure(byClass, coverageBars(classes.map(spelt), view, more)),
    figure({ id: `${prefix}-sizes`, title: "Sets by size", whose }, bars(shown, Math.max(...sizes))),
  ];
}

/** Each chunk of labels against what was estimated for it, and last the estimate that stands. */
function estimateFigure([name, { checks, latest, predictions }], whose) {
  const [estimate, low, high] = latest;
  const caption = { id: `estimate-${name}`, title: `${FIGURE_NAMES[name]}, estimated and realised`, whose };
  const now = `The latest ${whole(predictions)} predictions imply ${rough(estimate)}, likely from ${rough(low)} to ${rough(high)}.`;
  if (checks.length < 2)
    return figure(caption, h("p.quiet", {}, `${now} The chart needs two full chunks of labels.`));
  const estimates = [...checks.map(([value]) => value), estimate];
  const lower = [...checks.map(([value, reach]) => Math.max(0, value - reach)), low];
  const upper = [...checks.map(([value, reach]) => Math.min(1, value + reach)), high];
  const realised = [...checks.map((check) => check[2]), null];
  const x = estimates.map((_, i) => i + 1);
  const those = (held) =>
    realised.map((value, i) => ((lower[i] <= value && value <= upper[i]) === held ? value : null));
  const values = finite([...lower, ...upper, ...realised]);
  const spec = {
    label: `${caption.title}, ${whose}`,
    x,
    domain: padded(1, x.length, 0.02),
    range: padded(values[0], values.at(-1)),
    height: 190,
    yTick: (value) => (value > 1 ? "" : exact(value)),
    layers: [
      band(x, lower, upper, "band"),
      line(x, estimates, "accent", 1.5),
      dots(x, those(true), "ink", 2),
      dots(x, those(false), "bad", 2.5),
    ],
    describe: (i) =>
      i === checks.length ? now : `chunk ${x[i]}\nestimated ${rough(estimates[i])}, realised ${rough(realised[i])}`,
  };
  const legend = [
    ["accent", "estimated"],
    ["band", "90% sure"],
    ["dot", "realised"],
    ["miss", "outside"],
  ];
  return figure({ ...caption, legend, note: `By chunk of labels. ${now}` }, chart(spec));
}
