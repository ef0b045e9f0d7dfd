// The top of the page: how fresh the figures are, the verdict, and the coverage of all series.

const FLEET_MARKS = 12; // incidents

/** Why the live verdict may no longer hold, in words; null while it does. */
function silence({ pulses, verdict }, { isAnswered, age }) {
  const long = (pulse) => duration(pulse.age + age);
  if (!isAnswered) return `No answer from the service for ${duration(age)}`;
  if (pulses?.loop?.late) return `The service has been stuck for ${long(pulses.loop)}`;
  if (pulses?.events?.late) return `No event for ${long(pulses.events)}`;
  return pulses?.labels?.late && verdict[0].tone === "good" ? `No label for ${long(pulses.labels)}` : null;
}

function pageHeader(view, connection) {
  const ago = (what, pulse) => (pulse ? `last ${what} ${duration(pulse.age + connection.age)} ago` : `no ${what} yet`);
  const state = !connection.isAnswered
    ? "no answer"
    : silence(view, connection)
      ? "stalled"
      : view.pulses?.events
        ? "live"
        : "waiting";
  const about = view.pulses ? `Figures since ${moment(view.started)}` : `Report on ${view.source}`;
  const freshness = view.pulses && [
    h("span", { id: "ages" }, `${ago("event", view.pulses.events)}, ${ago("label", view.pulses.labels)}`),
    h("span", { id: "connection" }, pill(state, { live: "good", waiting: "none" }[state] ?? "warn")),
  ];
  return h("header", {}, h("span.brand", {}, "stream-cp"), h("span.name", { id: "source" }, about), freshness);
}

function findingDetail({ detail, incident: number }, { incidents }) {
  const incident = incidents.find((each) => each.number === number);
  if (!incident) return detail;
  const where = incident.shared ? `, in ${counted(incident.affected, "key")}` : "";
  return `Since ${when(startOf(incident))}${where}: ${changesOf(incident)}. ${detail}`;
}

function verdictCard(view, connection, pin) {
  const { totals, target, pulses } = view;
  const stale = silence(view, connection);
  const [first, ...others] = stale
    ? [{ tone: "none", headline: stale, detail: "All below is as it was then." }, ...view.verdict]
    : view.verdict;
  const finding = (each) =>
    h(
      "li",
      { "data-tone": stale && each.tone === "good" ? "none" : each.tone },
      h("b", {}, `${each.headline}. `),
      findingDetail(each, view),
    );
  const notes = (view.notes ?? []).map((note) => h("li", { "data-tone": "none" }, note));
  const figures = [
    [pulses ? "recent coverage" : "coverage", share(totals.coverage)],
    ["target", percent(target)],
    ["series", totals.series > 1 && count(totals.series)],
    ["labels", count(totals.labels)],
    ["unbounded", totals.unbounded && count(totals.unbounded)],
    ["unlabelled", totals.pending && count(totals.pending)],
    ["rejected", totals.rejected && count(totals.rejected)],
  ];
  const marked = view.incidents.filter((each) => each.shared || each.open).slice(0, FLEET_MARKS);
  const fleet = view.fleet && timeline(view.fleet, { incidents: marked, onzoom: pin });
  return h(
    "section.card",
    { id: "verdict", "data-tone": first.tone },
    h(
      "div",
      { id: "words" },
      h("h1", { "aria-live": "polite" }, first.headline),
      h("p", { id: "explanation" }, findingDetail(first, view)),
      h("ul", { id: "findings" }, others.map(finding), notes),
    ),
    tiles("totals", figures),
    fleet && coverageFigure(fleet, target, { id: "fleet", whose: allSeries(view), height: 130, isFleet: true }),
  );
}
