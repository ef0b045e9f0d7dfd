// Incidents and alarms in words: what changed, where, since when, and which keys to look at.

const INCIDENTS_SHOWN = 3; // until the rest are asked for
const ALARMS_SHOWN = 3;

/** An alarm's figures, as "mean error 9.3 → 52 (×5.6), bias 0.98 → 49". */
function changesOf({ changes, coverage, moved }) {
  const change = ([name, before, after]) => {
    const factor = ["mean error", "log loss"].includes(name) && before > 0 ? ` (×${number(2)(after / before)})` : "";
    return `${name} ${rough(before)}\u00a0→\u00a0${rough(after)}${factor}`;
  };
  const more = [coverage != null && `${share(coverage)} covered`, moved && `after ${moved.join(" and ")} moved`];
  return [...changes.map(change), ...more.filter(Boolean)].join(", ");
}

function stateOf({ open, tone, severity, end }) {
  if (open) return pill(`open · ${severity}`, tone);
  if (tone === "good" || tone === "none") return pill(severity, tone);
  return pill(end ? "ended" : "no longer open here", "none");
}

const startOf = ({ onset, raised }) => (onset.time == null && raised.time != null ? raised : onset);

function periodOf(incident) {
  const [start, { end, open }] = [when(startOf(incident)), incident];
  return end ? `${start} to ${when(end)}` : `${open ? "since" : "from"} ${start}`;
}

function incidentLink(incident, key = incident.keys[0]) {
  return key == null ? null : linkTo({ key, ...(!incident.shared && streamFields(incident.stream)) });
}

function incidentItem(incident) {
  const { subject, shared, affected, keys, headline, stream } = incident;
  const title = shared ? subject : titleOf(subject, stream);
  const link = (key) => h("a.chip", { key, href: incidentLink(incident, key), title: key, onclick: revealDetail }, key);
  return h(
    "li",
    { key: incident.number, "data-tone": incident.open ? incident.tone : "none" },
    h(
      "div.bar",
      {},
      h("a.name", { href: incidentLink(incident), title, onclick: revealDetail }, title),
      stateOf(incident),
    ),
    h("p", {}, headline, shared && ` in ${counted(affected, "key")}`),
    h("p.note", {}, periodOf(incident)),
    h("p.note", {}, changesOf(incident)),
    shared && keys.length && h("div.chips", { onkeydown: moveFocus }, h("span.note", {}, "Worst"), keys.map(link)),
  );
}

function inheritedItem(subject, href) {
  const heading = h("div.bar", {}, h("a.name", { href, title: subject }, subject), pill("open", "bad"));
  const words = "It began before the figures on this page. Its alarms are among the earlier records.";
  return h("li", { key: `${href} ${subject}`, "data-tone": "bad" }, heading, h("p.note", {}, words));
}

function foldButton(flag, hidden, noun) {
  const words = local[flag] ? "Show fewer" : `Show ${counted(hidden, `more ${noun}`)}`;
  return hidden > 0 && h("button", { onclick: () => remember({ [flag]: !local[flag] }) }, words);
}

function incidentsCard({ incidents, inherited, totals }) {
  const before = inherited.scopes.length + inherited.keys.length;
  if (!incidents.length && !before) return null;
  const known = (local.allIncidents ? incidents : incidents.slice(0, INCIDENTS_SHOWN)).map(incidentItem);
  const earlier = [
    ...inherited.scopes.map((each) => inheritedItem(each)),
    ...inherited.keys.map((key) => inheritedItem(key, linkTo({ key }))),
  ];
  const items = [...known.slice(0, totals.open), ...earlier, ...known.slice(totals.open)];
  const [open, all] = [totals.open + totals.inherited, totals.incidents + totals.inherited];
  const unlisted = all - incidents.length - before;
  return h(
    "section.card",
    { id: "incidents" },
    h("div.bar", {}, h("h2", {}, "Incidents"), h("span.quiet", {}, `${whole(open)} open of ${whole(all)}`)),
    h("ol.scroll", {}, local.allIncidents ? items : items.slice(0, INCIDENTS_SHOWN)),
    local.allIncidents &&
      unlisted > 0 &&
      h("p.note", {}, `${whole(unlisted)} lesser ones are shown only with their series.`),
    foldButton("allIncidents", incidents.length + before - INCIDENTS_SHOWN, "incident"),
  );
}

/** A series' own alarms and those of its pool, with the ends of their incidents, the latest first. */
function alarmLog(incidents, alarms) {
  const entry = (at, tag, ...words) => ({
    at,
    item: h("li", {}, h("time", {}, when(at)), tag, h("span", {}, ...words)),
  });
  const alarmEntry = (alarm, where) =>
    entry(
      alarm.raised,
      pill(alarm.severity, alarm.tone),
      alarm.headline + where,
      h("span.quiet", {}, `: ${changesOf(alarm)}`),
    );
  const endEntry = ({ end, onset, shared, subject }) =>
    entry(
      end,
      pill("ended", "good"),
      `The incident${shared ? ` in ${subject}` : ""} that began at ${when(onset)} is over`,
    );
  const entries = [
    ...alarms.map((alarm) =>
      alarmEntry(
        alarm,
        partsOf(alarm.stream)
          .map((part) => `, ${part}`)
          .join(""),
      ),
    ),
    ...incidents.filter((each) => each.shared).map((each) => alarmEntry(each, ` in ${each.subject}`)),
    ...incidents.filter((each) => each.end).map(endEntry),
  ].sort((a, b) => b.at.time - a.at.time || b.at.position - a.at.position);
  const items = entries.slice(0, local.allAlarms ? undefined : ALARMS_SHOWN).map(({ item }) => item);
  return (
    entries.length &&
    h("div.wide", { id: "alarms" }, h("ol", {}, items), foldButton("allAlarms", entries.length - ALARMS_SHOWN, "alarm"))
  );
}
