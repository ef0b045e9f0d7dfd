// One series: its streams to choose from, their pictures, and its alarms.

/** For each of version, group and horizon that varies, links to the nearest stream with each value. */
function streamPicker({ streams }, chosen, key, { statuses }) {
  const picker = (part, i) => {
    const likeness = ({ stream }) => stream.filter((value, j) => j !== i && value === chosen.stream[j]).length;
    const nearest = new Map();
    for (const each of streams) {
      if (!(likeness(each) <= (nearest.has(each.stream[i]) ? likeness(nearest.get(each.stream[i])) : -1)))
        nearest.set(each.stream[i], each);
    }
    const link = ([value, each]) => {
      const href = linkTo({ ...address(), key, ...streamFields(each.stream, streams) });
      const [words, tone] = statuses[each.status];
      const state = { "aria-current": each === chosen, tabindex: each === chosen ? 0 : -1, "data-tone": tone };
      return h(
        "a.chip",
        { key: value ?? "", href, title: words, ...state },
        h("span", {}, value ?? "none"),
        h("small", {}, each.coverage == null ? "–" : `${Math.round(100 * each.coverage)}%`),
      );
    };
    return (
      nearest.size > 1 &&
      h(
        "nav.chips.picker",
        { "aria-label": part, onkeydown: moveFocus },
        h("span.note", {}, part),
        [...nearest].map(link),
      )
    );
  };
  return PARTS.map(picker);
}

const COARSE_POINTS = 128;

/** What is lacking of a stream's picture, and why. A report gives the command that draws it in full. */
function undrawn(stream, view, key, isAnswered) {
  const picture = stream?.picture;
  const isCoarse = view.command && picture?.stride > 1 && picture.x.length <= COARSE_POINTS;
  if (picture ? !isCoarse : stream?.labels === 0) return null;
  if (view.command) {
    const words = "The report draws only the worst series in full. To draw all of this one, run:";
    const command = [...view.command, `--draw=${key}`].map(quoted).join(" ");
    return h("div.wide", { id: "undrawn" }, h("p.quiet", {}, words), h("pre", { tabindex: 0 }, command));
  }
  const waiting = isAnswered ? "Loading…" : "The service does not answer, so this cannot be drawn.";
  const crowded = "With so many streams, this one gets a chart only once it raises an alarm.";
  return h("p.empty", { id: "undrawn" }, picture === null ? crowded : waiting);
}

function zoomButtons(picture, incidents, pin) {
  const clock = picture?.clock;
  const worst = incidents.find(
    ({ tone, raised }) => (tone === "bad" || tone === "warn") && raised[clock] >= picture?.x[0],
  );
  const zoomIn = () => {
    const [onset, until] = [worst.onset[clock] ?? worst.raised[clock], worst.end?.[clock] ?? picture.x.at(-1)];
    const margin = Math.max((until - onset) / 2, (12 * (picture.x.at(-1) - picture.x[0])) / picture.x.length);
    pin(zoomFields(clock, [Math.max(onset - margin, picture.x[0]), Math.min(until + margin, picture.x.at(-1))]));
  };
  if (zoom()) return h("button.strong", { id: "zoom", onclick: () => go(NO_ZOOM) }, "Reset zoom");
  return worst && h("button", { id: "zoom", onclick: zoomIn }, "Zoom to the incident");
}

function seriesFigures(view, series, chosen, incidents, pin) {
  const key = view.totals.series > 1 ? lineOf(series.line).key : "";
  const telling = chosen.stream.map((part, i) =>
    series.streams.some(({ stream }) => stream[i] !== part) ? part : null,
  );
  const whose = titleOf(key, telling);
  const isOwn = ({ stream }) => stream.every((part, i) => part === chosen.stream[i]);
  const takesIn = ({ stream, shared }) =>
    !shared || stream.every((part, i) => part == null || part === chosen.stream[i]);
  const fan = series.fans?.find(isOwn);
  const ofGroup = series.streams.filter(({ stream }) => stream[1] === chosen.stream[1]);
  const marks = { incidents: incidents.filter(takesIn), alarms: series.alarms.filter(isOwn), onzoom: pin };
  return [
    ...(chosen.picture ? streamFigures(chosen.picture, view.target, whose, marks) : []),
    alarmLog(incidents, series.alarms),
    fan && fanFigure(fan, view.levels, titleOf(key, telling.slice(0, 2))),
    ...horizonFigures(ofGroup, view.target, titleOf(key, [null, telling[1]]), "series"),
    ...classifierFigures(series.classifier, view, key, "series"),
    ...Object.entries(chosen.estimates ?? {}).map((each) => estimateFigure(each, whose)),
  ];
}

function summaryOf({ totals, classifier }, { target, pulses }) {
  const judged = pulses ? "recent labels" : counted(totals.n, "label");
  const covered = `${share(totals.coverage)} of ${judged} covered, for a target of ${percent(target)}`;
  return [
    totals.coverage != null ? covered : totals.labels ? "No label has had a bounded interval" : "No label so far",
    totals.width != null && `mean ${classifier ? "set size" : "width"} ${rough(totals.width)}`,
    classifier?.accuracy != null && `accuracy ${rough(classifier.accuracy)}`,
    totals.mae != null && `mean error ${rough(totals.mae)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Only what the view holds under this very name is drawn under it. */
function detailCard(view, key, pin, { isAnswered, isCurrent }) {
  const series = view.details.find(({ line }) => line[0] === key);
  const line = series?.line ?? view.lines.find(([each]) => each === key);
  const chosen = series && chosenStream(series);
  const incidents = view.incidents.filter((each) =>
    series ? series.incidents.includes(each.number) : each.keys.includes(key),
  );
  const isMissing = isCurrent && (series ? !chosen : !line);
  const absence = `${view.pulses ? "This replica holds" : "This report has"} no ${series ? "such stream of this key" : "key of this name"}.`;
  return h(
    "section.card",
    { id: "detail" },
    h(
      "div.bar",
      {},
      h("h2.name", {}, key),
      line && pill(...view.statuses[lineOf(line).status]),
      h(
        "span.tools",
        {},
        view.pulses &&
          view.totals.series > 1 &&
          "key" in address() &&
          h("a", { id: "follow", href: "#" }, "Follow the worst"),
        zoomButtons(chosen?.picture, incidents, pin),
      ),
    ),
    series && h("p.quiet", { id: "summary" }, summaryOf(series, view)),
    isMissing &&
      h("p.empty", { id: "missing" }, absence, " ", h("a", { href: series ? linkTo({ key }) : "#" }, "Show the worst")),
    h("div", { id: "picker" }, chosen ? streamPicker(series, chosen, key, view) : []),
    h(
      "div.figures",
      { id: "figures" },
      !isMissing && undrawn(chosen, view, key, isAnswered),
      chosen
        ? seriesFigures(view, series, chosen, incidents, pin)
        : alarmLog(
            incidents,
            incidents.filter((each) => !each.shared),
          ),
    ),
  );
}
