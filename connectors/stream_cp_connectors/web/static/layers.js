// The ink of a chart. Each layer takes columns, in which null is a gap.

/** The runs of places at which `isKnown` holds. A long pause, such as a season, ends one too. */
function runs(xs, isKnown) {
  const found = [];
  const step = (i) => xs[i] - xs[i - 1];
  const isPause = (i) => step(i) > 6 * Math.max(step(i - 1), step(i + 1)) && step(i) > (xs.at(-1) - xs[0]) / 20;
  for (const i of indices(xs).filter(isKnown)) {
    if (found.at(-1)?.at(-1) === i - 1 && !isPause(i)) found.at(-1).push(i);
    else found.push([i]);
  }
  return found;
}

const line =
  (xs, ys, ink, width = 2) =>
  ({ pen, x, y }) => {
    for (const run of runs(xs, (i) => ys[i] != null)) {
      pen.moveTo(x(xs[run[0]]), y(ys[run[0]]));
      for (const i of run) pen.lineTo(x(xs[i]) + 0.01, y(ys[i]));
    }
    Object.assign(pen, { strokeStyle: colour(ink), lineWidth: width, lineCap: "round" }).stroke();
  };

const band =
  (xs, lower, upper, ink) =>
  ({ pen, x, y }) => {
    for (const run of runs(xs, (i) => lower[i] != null && upper[i] != null)) {
      const spread = run.length > 1 ? 0 : 3; // a lone interval is a bar
      pen.moveTo(x(xs[run[0]]) - spread, y(upper[run[0]]));
      for (const i of run) pen.lineTo(x(xs[i]) + spread, y(upper[i]));
      for (const i of [...run].reverse()) pen.lineTo(x(xs[i]) + spread, y(lower[i]));
      pen.lineTo(x(xs[run[0]]) - spread, y(lower[run[0]]));
    }
    Object.assign(pen, { fillStyle: colour(ink) }).fill();
  };

/** A point beyond the range is an arrowhead at its edge. */
const dots =
  (xs, ys, ink, radius) =>
  ({ pen, x, y, top, bottom }) => {
    for (const i of indices(xs).filter((i) => ys[i] != null)) {
      const [across, down] = [x(xs[i]), y(ys[i])];
      const beyond = down <= top ? -1 : down >= bottom ? 1 : 0;
      if (beyond) arrowhead(pen, across, down, beyond);
      else {
        pen.moveTo(across + radius, down);
        pen.arc(across, down, radius, 0, 2 * Math.PI);
      }
    }
    Object.assign(pen, { fillStyle: colour(ink) }).fill();
  };

function arrowhead(pen, across, down, way) {
  pen.moveTo(across - 4, down - 3 * way);
  pen.lineTo(across + 4, down - 3 * way);
  pen.lineTo(across, down + 4 * way);
}

/** Upright bars from zero, each `width` wide in the units of x. */
const columns =
  (xs, ys, width, ink) =>
  ({ pen, x, y }) => {
    const pixels = Math.min(x(width) - x(0), 44);
    xs.forEach((at, i) => ys[i] && pen.roundRect(x(at) - pixels / 2, y(ys[i]), pixels, y(0) - y(ys[i]), [3, 3, 0, 0]));
    Object.assign(pen, { fillStyle: colour(ink) }).fill();
  };

const dashed = (layer) => (frame) => {
  frame.pen.setLineDash([4, 5]);
  layer(frame);
};

const rule = (level) => dashed(line([-Infinity, Infinity], [level, level], "quiet", 1.25));

/** A stretch of x: a line at its start and a rail along the foot. With `words` it is tinted too. */
const stretch =
  (from, to, tone, words) =>
  ({ pen, x, left, top, bottom }) => {
    const [start, length] = [Math.round(x(from)), x(to) - x(from)];
    Object.assign(pen, { fillStyle: colour(tone), globalAlpha: words ? 0.6 : 0.3 });
    pen.fillRect(start - 1, top, 1, bottom - top);
    pen.fillRect(start - 1, bottom, length + 1, 3);
    if (!words) return;
    Object.assign(pen, { globalAlpha: 0.06 }).fillRect(start, top, length, bottom - top);
    const fitsBefore = start - left > pen.measureText(words).width + 8;
    Object.assign(pen, { globalAlpha: 1, textAlign: fitsBefore ? "right" : "left", textBaseline: "top" });
    pen.fillText(words, start + (fitsBefore ? -5 : 4), top + 3);
  };

/** An arrowhead above the picture, which so hides nothing in it. */
const flag =
  (at, tone) =>
  ({ pen, x, top }) => {
    arrowhead(pen, x(at), top - 7, 1);
    Object.assign(pen, { fillStyle: colour(tone === "none" ? "quiet" : tone) }).fill();
  };

/** Three standard errors either side of the target, for each number of labels. */
function chanceBand(xs, labels, target) {
  const spreads = labels.map((n) => (n ? 3 * Math.sqrt((target * (1 - target)) / n) : null));
  const edge = (sign) => spreads.map((spread) => spread && target + sign * spread);
  return band(xs, edge(-1), edge(1), "chance");
}

/** From a little below the least coverage, or below twice the misses allowed, to 100%. */
function coverageRange(coverages, target) {
  const lowest = Math.min(2 * target - 1, ...finite(coverages));
  return [Math.max(-0.02, lowest - 0.12 * (1 - lowest)), 1 + 0.04 * (1 - lowest)];
}
