// The report's pictures of predictive distributions and probabilities, over all series together.

const FEWEST_EVALUATED = 100; // labels

function evaluationFigure(id, title, whose, note, spec) {
  return figure(
    { id, title, whose, note },
    chart({ label: `${title}, ${whose}`, height: 190, domain: [-0.02, 1.02], ...spec }),
  );
}

/** Observed against stated shares. An honest model lies on the diagonal. */
function diagonal([xName, x], [yName, ys], behind) {
  return {
    x,
    range: [-0.04, 1.04],
    xTick: percent,
    yTick: percent,
    layers: [behind, dashed(line([0, 1], [0, 1], "quiet", 1.25)), line(x, ys, "accent"), dots(x, ys, "accent", 2.5)],
    describe: (i) => `${xName} ${share(x[i])}\n${yName} ${share(ys[i])}`,
  };
}

function pitHistogram({ counts }, labels) {
  const x = counts.map((_, i) => (i + 0.5) / counts.length);
  return {
    x,
    range: [0, 1.12 * Math.max(...counts)],
    xTick: exact,
    yTick: compact,
    layers: [columns(x, counts, 0.85 / counts.length, "bar"), rule(labels / counts.length)],
    describe: (i) => counted(counts[i], "label"),
  };
}

/** Each box spans the quartiles. The whiskers end at the extremes, or at the picture's edge. */
function boxPlots(boxes) {
  const box = ({ minimum, q1, median, q3, maximum }, i) => [
    line([i, i], [minimum, q1], "accent", 1.25),
    line([i, i], [q3, maximum], "accent", 1.25),
    band([i - 0.25, i + 0.25], [q1, q1], [q3, q3], "bar"),
    line([i - 0.25, i + 0.25], [median, median], "ink"),
  ];
  return {
    x: indices(boxes),
    names: boxes.map(({ name }) => name),
    domain: [-0.5, boxes.length - 0.5],
    range: [0, 1.08 * Math.max(...boxes.map(({ q3, maximum }) => Math.min(maximum, 2 * q3 || maximum))) || 1],
    layers: boxes.map(box),
    describe: (i) =>
      ["maximum", "q3", "median", "q1", "minimum"].map((name) => `${name} ${rough(boxes[i][name])}`).join("\n"),
  };
}

function distributionFigures({ pit, labels, validity, widths, crps }, size, whose) {
  const named = [...widths.map((box) => ({ ...box, name: percent(box.confidence) })), { ...size, name: "issued" }];
  const boxes = named.filter((box) => box.count > 0);
  const flat = `Flat if the distributions are calibrated. KS distance ${number(2)(pit.ks_statistic)}, p = ${number(2)(pit.ks_p_value)}.`;
  const central = `Covered against promised, for central intervals of the distributions. Mean CRPS ${rough(crps)}.`;
  return [
    evaluationFigure("pit", "PIT histogram", whose, flat, pitHistogram(pit, labels)),
    evaluationFigure(
      "validity",
      "Validity",
      whose,
      central,
      diagonal(["promised", validity.confidence], ["covered", validity.coverage]),
    ),
    boxes.length &&
      evaluationFigure(
        "widths",
        "Width",
        whose,
        "Of those central intervals, and of the ones issued.",
        boxPlots(boxes),
      ),
  ];
}

function reliabilityFigure({ reliability: bins, reliability_of: which, brier, log_loss }, whose) {
  const bounds = bins.map(({ low, high, frequency: seen, error_bound: error }) =>
    band([low, high], [seen - error, seen - error], [seen + error, seen + error], "band"),
  );
  const seen = [which === "positive" ? "positive" : "right", bins.map((bin) => bin.frequency)];
  const note = `Seen against stated, for the ${which} class, with each bin's error bound. Brier score ${rough(brier)}, log loss ${rough(log_loss)}.`;
  return evaluationFigure(
    "reliability",
    "Reliability",
    whose,
    note,
    diagonal(["stated", bins.map((bin) => bin.confidence)], seen, bounds),
  );
}

function evaluationFigures({ size, distribution, probabilities } = {}, whose) {
  return [
    ...(distribution?.labels >= FEWEST_EVALUATED ? distributionFigures(distribution, size, whose) : []),
    probabilities?.labels >= FEWEST_EVALUATED && reliabilityFigure(probabilities, whose),
  ];
}
