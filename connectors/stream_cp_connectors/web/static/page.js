// Puts the page together from a view. A report has its view built in; the live page asks for one
// each second, with the pictures of the series that the address names.

const report = JSON.parse(document.getElementById("report").textContent);
const PATIENCE_MS = 4000;
const GROUPS_SHOWN = 12;

let view = report;
let answer = { isAnswered: true, at: performance.now(), query: null };
let notice = null;
let latestRequest = 0;

const allSeries = ({ totals }) => (totals.series > 1 ? `all ${whole(totals.series)} series` : "");

/** With one series, its own card has most of these. */
function togetherCard() {
  const [whose, isFleet] = [allSeries(view), view.totals.series > 1];
  const groups = view.groups.filter(({ coverage }) => coverage != null).sort((a, b) => a.coverage - b.coverage);
  const named = groups.slice(0, GROUPS_SHOWN).map((part) => ({ ...part, name: part.stream[1] ?? "no group" }));
  const note = groups.length > named.length && `The ${named.length} least covered.`;
  const byGroup = { id: "groups", title: "Coverage by group", whose, note, legend: [["tick", "target"]] };
  const rows = [
    versionFigures(view, whose),
    isFleet ? horizonFigures(view.horizons, view.target, whose, "all") : [],
    [
      ...(isFleet ? classifierFigures(view.classifier, view, whose, "all") : []),
      named.length && figure(byGroup, coverageBars(named, view)),
    ],
    evaluationFigures(view.evaluation, whose),
  ].map((figures) => figures.some(Boolean) && h("div.figures", {}, figures));
  const heading = h("h2", {}, isFleet ? "All series together" : "The model as a whole");
  return rows.some(Boolean) && h("section.card", { id: "together" }, heading, rows);
}

/** A zoom names the series and the stream that it was made on, so the page stops following the worst. */
function pin(changes) {
  const key = address().key ?? view.first;
  const series = view.details.find(({ line }) => line[0] === key);
  const chosen = series && chosenStream(series);
  go({ key, ...(chosen && streamFields(chosen.stream, series.streams)), ...changes });
}

async function openFirstFound() {
  await refresh();
  const [first] = linesFound(view);
  if (!first) return;
  location.hash = seriesLink(first[0]);
  revealDetail();
}

function draw() {
  if (!view) return render(document.getElementById("page"), [h("p.empty", {}, "No answer from the service.")]);
  const key = address().key ?? view.first;
  const age = (performance.now() - answer.at) / 1000;
  const connection = { ...answer, age, isCurrent: !!report || answer.query === liveQuery() };
  const side = [incidentsCard(view), view.totals.series > 1 && listCard(view, key, openFirstFound)];
  const stale = silence(view, connection);
  document.title = `${stale ?? view.verdict[0].headline} – ${view.source ?? "stream-cp"}`;
  document.body.toggleAttribute("data-stale", !!stale);
  render(document.getElementById("page"), [
    pageHeader(view, connection),
    h(
      "main",
      {},
      notice &&
        h(
          "p.card",
          { id: "notice", role: "status" },
          notice,
          h("button", { onclick: () => draw((notice = null)) }, "Dismiss"),
        ),
      verdictCard(view, connection, pin),
      h(
        "div",
        { id: "panes", "data-alone": view.totals.series < 2 },
        side.some(Boolean) && h("div", { id: "side" }, side),
        key != null && detailCard(view, key, pin, connection),
      ),
      togetherCard(),
    ),
  ]);
}

function liveQuery() {
  const named = Object.entries(address()).filter(([name]) => name === "key" || PARTS.includes(name));
  return String(new URLSearchParams([...named, ["find", local.find]]));
}

function tellOfRestart(started) {
  notice = `The service restarted at ${moment(started)}, and its charts start again from there.`;
  if (!zoom()) return;
  notice += " The zoom was reset.";
  history.replaceState(null, "", linkTo({ ...address(), ...NO_ZOOM }));
}

async function refresh() {
  if (report) return draw();
  const [request, query] = [++latestRequest, liveQuery()];
  const fetched = fetch(`live.json?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const fresh = await fetched.then((response) => response.json()).catch(() => null);
  if (request !== latestRequest) return; // the address changed meanwhile
  if (fresh && view && fresh.started !== view.started) tellOfRestart(fresh.started);
  answer = fresh ? { isAnswered: true, at: performance.now(), query } : { ...answer, isAnswered: false };
  view = fresh ?? view;
  draw();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, 1000);
  }
}

/** The live page draws at once too, in case no answer comes. */
function onChange() {
  if (!report) setTimeout(draw, 150);
  refresh();
}

addEventListener("hashchange", onChange);
addEventListener("viewchange", onChange);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
if (report) draw();
else poll();
