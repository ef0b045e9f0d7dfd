// Forecasts by horizon: the latest as a fan, and how coverage and width change with the horizon.

const VERSION_INKS = ["accent", "second", "third", "evidence"];

function fanFigure(fan, levels, whose) {
  const { time, horizon, prediction, lower, upper, label, past_time, past_label } = fan;
  const isTimed = time.every((at, i) => at != null && !(at <= time[i - 1]));
  const [ahead, past] = [isTimed ? time : indices(time), isTimed ? past_time : []];
  const isUnbounded = (level, i) => lower[level][i] == null && upper[level][i] == null;
  const ends = (values, level, open) => values[level].map((end, i) => (isUnbounded(level, i) ? null : (end ?? open)));
  const misses = label.map((value, i) => value < (lower[0][i] ?? -Infinity) || value > (upper[0][i] ?? Infinity));
  const values = finite([prediction, lower, upper, label, past_label].flat(2));
  const unbounded = indices(time).filter((i) => isUnbounded(0, i)).length;
  const describe = (i) =>
    [
      `horizon ${horizon[i]}${isTimed ? `, ${moment(time[i])}` : ""}`,
      `${exact(prediction[i])} in ${intervalText(lower[0][i], upper[0][i])}`,
      ...(label[i] == null ? [] : [`label ${exact(label[i])}`]),
    ].join("\n");
  const spec = {
    label: `Latest forecast, ${whose}`,
    ...(isTimed ? { clock: "time" } : { names: horizon }),
    x: [...past, ...ahead],
    domain: padded(past[0] ?? ahead[0], ahead.at(-1), 0.02),
    range: padded(values[0] ?? 0, values.at(-1) ?? 1),
    height: 210,
    layers: [
      indices(levels).map((level) => band(ahead, ends(lower, level, -Infinity), ends(upper, level, Infinity), "band")),
      line(past, past_label, "ink", 1.25),
      line(ahead, prediction, "accent"),
      dots(
        ahead,
        label.map((value, i) => (misses[i] ? null : value)),
        "ink",
        2.5,
      ),
      dots(
        ahead,
        label.map((value, i) => (misses[i] ? value : null)),
        "bad",
        3,
      ),
    ],
    describe: (i) =>
      i < past.length ? `${moment(past[i])}\nlabel ${exact(past_label[i])}` : describe(i - past.length),
  };
  const caption = {
    id: "fan",
    title: fan.issued == null ? "Latest forecast" : `Forecast of ${moment(fan.issued)}`,
    whose,
    wide: true,
    legend: [
      (past.length || finite(label).length) && ["ink", "labels"],
      ["accent", "prediction"],
      ["band", [...levels].sort().map(percent).join(", ")],
    ],
    note: unbounded
      ? `${counted(unbounded, "horizon has", "horizons have")} an unbounded interval, and no band.`
      : !isTimed && "By horizon.",
  };
  return figure(caption, chart(spec));
}

/** `parts` have the figures of each version and horizon, in order. Each version gets a line. */
function horizonFigures(parts, target, whose, prefix) {
  const names = [...new Set(parts.map(({ stream }) => stream[2]))].filter((name) => name != null);
  if (names.length < 2) return [];
  const all = [...new Set(parts.map(({ stream }) => stream[0]))];
  const versions = all.slice(-VERSION_INKS.length);
  const note = all.length > versions.length && `The last ${versions.length} of ${all.length} versions, by name.`;
  const found = new Map(parts.map((part) => [JSON.stringify([part.stream[0], part.stream[2]]), part]));
  const column = (field) =>
    versions.map((version) => names.map((name) => found.get(JSON.stringify([version, name]))?.[field]));
  const [x, coverages, widths, labels] = [indices(names), column("coverage"), column("width"), column("n")];
  const curves = (lines) =>
    lines.flatMap((ys, i) => [line(x, ys, VERSION_INKS[i]), x.length < 40 && dots(x, ys, VERSION_INKS[i], 3)]);
  const legend = versions.length > 1 ? versions.map((version, i) => [VERSION_INKS[i], version ?? "no version"]) : [];
  const draw = (title, lines, format, keys, spec) => {
    const value = (ys, i, at) => `${legend[i] ? `${legend[i][1]}: ` : ""}${format(ys[at])}`;
    const describe = (at) => [`horizon ${names[at]}`, ...lines.map((ys, i) => value(ys, i, at))].join("\n");
    const frame = { label: `${title}, ${whose}`, x, names, domain: [-0.5, x.length - 0.5], height: 190, describe };
    const id = `${prefix}-${title.split(" ")[0].toLowerCase()}`;
    return (
      finite(lines.flat()).length > 1 &&
      figure({ id, title, whose, note, legend: [...legend, ...keys] }, chart({ ...frame, ...spec }))
    );
  };
  const showsChance = prefix === "series" && !legend.length;
  return [
    draw("Coverage by horizon", coverages, share, [["rule", "target"], showsChance && ["chance", "chance"]], {
      range: coverageRange(coverages.flat(), target),
      yTick: percent,
      layers: [showsChance && chanceBand(x, labels[0], target), rule(target), ...curves(coverages)],
    }),
    draw("Width by horizon", widths, rough, [], {
      range: [0, 1.12 * Math.max(...finite(widths.flat())) || 1],
      layers: legend.length ? curves(widths) : [columns(x, widths[0], 0.7, "bar")],
    }),
  ];
}
