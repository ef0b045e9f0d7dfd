// Pictures over time: one stream's labels, coverage and evidence, and the coverage of all series.
// A picture's `clock` is "time", or "position" in the input where there are no times in order.

const [MISSED, COVERED, UNBOUNDED] = [0, 1, 2];
const EVIDENCE_FLOOR = -8; // in powers of ten below the threshold
const FEWEST_POINTS = 5; // of a curve

/** What all pictures over time share: the zoom, and the marks of incidents and alarms. */
function timeline(picture, { incidents, alarms = [], onzoom }) {
  const { x, clock } = picture;
  const zoomed = zoom()?.clock === clock && zoom().range;
  const domain = zoomed || padded(x[0], x.at(-1), 0.008);
  const visible = (values) => values.filter((_, i) => domain[0] <= x[i] && x[i] <= domain[1]);
  const harmful = incidents.filter(({ tone }) => tone === "bad" || tone === "warn");
  const mark = ({ onset, raised, end, open, tone }, rank) => {
    const from = onset[clock] ?? raised[clock];
    const words = !rank && (onset[clock] == null ? "first alarm" : "onset");
    return from != null && stretch(from, open ? Infinity : (end?.[clock] ?? from), tone, words);
  };
  const flagged = [...incidents, ...alarms].filter(({ raised }) => raised[clock] != null);
  const marks = [...harmful.map(mark), ...flagged.map(({ raised, tone }) => flag(raised[clock], tone))];
  const draw = ({ layers, describe, ...spec }) =>
    chart({
      ...{ x, clock, domain, ...spec },
      layers: [...marks, ...layers], // the marks lie under the data
      describe: (i) => `${clock === "time" ? moment(x[i]) : `event ${whole(x[i])}`}\n${describe(i)}`,
      onzoom: (range) => onzoom(range ? zoomFields(clock, range) : NO_ZOOM),
    });
  const legend = [harmful.length && ["incident", "incident"], flagged.length && ["alarm", "alarm"]];
  return { picture, visible, draw, legend };
}

function coverageFigure({ picture, visible, draw, legend }, target, { id, whose, height, isFleet }) {
  const { x, coverage, n, window } = picture;
  if (finite(coverage).length < FEWEST_POINTS) return null;
  const known = n.map((labels, i) => coverage[i] != null && labels);
  const title = `Coverage of the last ${whole(window)} labels`;
  const spec = {
    label: `${title}, ${whose}`,
    height,
    range: coverageRange(visible(coverage), target),
    yTick: percent,
    layers: [!isFleet && chanceBand(x, known, target), rule(target), line(x, coverage, "accent", 1.75)],
    describe: (i) =>
      coverage[i] == null ? "too few bounded intervals" : `${share(coverage[i])} of ${whole(n[i])} covered`,
  };
  // Series move together, so a band for independent labels would be too narrow for a fleet.
  const keys = [["rule", "target"], ...(isFleet ? legend : [["chance", "chance"]])];
  return figure({ id, title, whose, legend: keys, wide: isFleet }, draw(spec));
}

function evidenceFigure({ picture, visible, draw }, whose) {
  const powers = picture.evidence.map((power) => power && clamp(power, EVIDENCE_FLOOR, 1));
  if (finite(powers).length < FEWEST_POINTS) return null;
  const spec = {
    label: `Evidence of change, ${whose}`,
    height: 170,
    range: [Math.min(-4, ...finite(visible(powers))) - 0.2, 1.2],
    yTick: (power) => (power % 1 ? "" : power < 0 ? `1e${power}` : `${10 ** power}`),
    layers: [rule(0), line(picture.x, powers, "evidence", visible(powers).length > 300 ? 1 : 1.5)],
    describe: (i) => `${number(2)(10 ** (picture.evidence[i] ?? -Infinity))} of the threshold`,
  };
  return figure({ id: "evidence", title: "Evidence of change", whose, legend: [["rule", "threshold"]] }, draw(spec));
}

/** What each way of showing the labels subtracts from the i-th label and its interval. */
const ORIGINS = {
  values: ["as they are", () => 0],
  errors: ["minus the prediction", ({ prediction }, i) => prediction[i]],
  centred: [
    "minus the interval's centre",
    ({ lower, upper, prediction }, i) =>
      lower[i] == null || upper[i] == null ? (upper[i] ?? lower[i] ?? prediction[i]) : (lower[i] + upper[i]) / 2,
  ],
};
const hairlines = new Set(); // remembered, so that a live picture does not flip back and forth

/** The first way in which the intervals are more than a hairline beside the labels' swings. */
function clearestOrigin(picture, whose) {
  const { label, lower, upper } = picture;
  const width = quantile(finite(lower.map((end, i) => (end == null || upper[i] == null ? null : upper[i] - end))), 0.5);
  const isThin = (way) => {
    const points = finite(label.map((value, i) => value - ORIGINS[way][1](picture, i)));
    if (width < 0.1 * (quantile(points, 0.99) - quantile(points, 0.01))) hairlines.add(`${way} ${whose}`);
    return hairlines.has(`${way} ${whose}`);
  };
  return ["values", "errors"].find((way) => !isThin(way)) ?? "centred";
}

/** Room for the labels and nearly all intervals. A wild label is shown at the edge. */
function rangeFor(points, lower, upper) {
  const labels = finite(points);
  const bulk = finite([
    quantile(finite(lower), 0.03),
    quantile(finite(upper), 0.97),
    quantile(labels, 0.01),
    quantile(labels, 0.99),
  ]);
  const [least, most] = padded(bulk[0] ?? 0, bulk.at(-1) ?? 1, 0.75);
  const ends = finite([...bulk, ...labels.filter((label) => least <= label && label <= most)]);
  return padded(ends[0] ?? 0, ends.at(-1) ?? 1);
}

const intervalText = (lower, upper) =>
  `[${lower == null ? "−∞" : exact(lower)}, ${upper == null ? "∞" : exact(upper)}]`;

function labelsFigure({ picture, visible, draw, legend }, whose) {
  const { x, outcome, stride } = picture;
  const way = Object.hasOwn(ORIGINS, address().show) ? address().show : clearestOrigin(picture, whose);
  const shift = (values) => values.map((value, i) => (value == null ? null : value - ORIGINS[way][1](picture, i)));
  const [points, lower, upper] = [picture.label, picture.lower, picture.upper].map(shift);
  const those = (wanted) => points.map((point, i) => (outcome[i] === wanted ? point : null));
  // An unbounded interval gets no band: one that ran to the picture's edges would look finite.
  const ends = (values, open) => values.map((value, i) => (outcome[i] === UNBOUNDED ? null : (value ?? open)));
  const radius = clamp(24 / Math.sqrt(visible(x).length || 1), 1.6, 3.2);
  const spec = {
    label: `Labels and their intervals, ${whose}`,
    height: 250,
    range: rangeFor(...[points, ends(lower, null), ends(upper, null)].map(visible)),
    layers: [
      band(x, ends(lower, -Infinity), ends(upper, Infinity), "band"),
      dots(x, those(UNBOUNDED), "warn", radius),
      dots(x, those(COVERED), "accent", radius),
      dots(x, those(MISSED), "bad", radius + 0.4),
    ],
    describe: (i) =>
      `${exact(picture.label[i])} against ${intervalText(picture.lower[i], picture.upper[i])}\n${["missed", "covered", "unbounded"][outcome[i]]}`,
  };
  const options = Object.entries(ORIGINS).map(([value, [words]]) => h("option", { value }, words));
  const isBounded = outcome.some((each) => each !== UNBOUNDED);
  const caption = {
    id: "labels",
    title: "Labels and their intervals",
    whose,
    wide: true,
    tools: h(
      "select",
      { value: way, "aria-label": "Show the labels", onchange: ({ target }) => go({ show: target.value }) },
      options,
    ),
    legend: [
      ...(isBounded
        ? [
            ["hit", "covered"],
            ["miss", "missed"],
            ["band", "interval"],
          ]
        : []),
      outcome.includes(UNBOUNDED) && ["open", "unbounded"],
      ...legend,
    ],
    note:
      stride > 1 && `A point is picked at random from up to ${whole(stride)} labels. The other charts count them all.`,
  };
  return figure(caption, draw(spec));
}

function setSizeFigure({ picture: { x, size }, draw, visible, legend }, whose) {
  if (finite(size).length < 4 * FEWEST_POINTS) return null;
  const reach = Math.ceil(x.length / 60);
  const mean = (values) => (values.length ? values.reduce((a, b) => a + b) / values.length : null);
  const means = size.map((own, i) => (own == null ? null : mean(finite(size.slice(Math.max(0, i - reach), i + 1)))));
  const spec = {
    label: `Classes in a set, ${whose}`,
    height: 190,
    range: [0, 1.15 * Math.max(1, ...finite(visible(means)))],
    layers: [line(x, means, "accent", 1.75)],
    describe: (i) => (means[i] == null ? "all classes, for want of labels" : `${rough(means[i])} classes on average`),
  };
  return figure({ id: "labels", title: "Classes in a set, on average", whose, legend, wide: true }, draw(spec));
}

function streamFigures(picture, target, whose, marks) {
  const shared = timeline(picture, marks);
  if (!shared.visible(picture.x).length) return [h("p.empty", { id: "outside" }, "No label lies in the zoomed range.")];
  return [
    picture.label ? labelsFigure(shared, whose) : setSizeFigure(shared, whose),
    coverageFigure(shared, target, { id: "coverage", whose, height: 170 }),
    evidenceFigure(shared, whose),
  ];
}
