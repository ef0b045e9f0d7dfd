// The URL holds the view: #key=north&horizon=7&from=2026-03-01T00:00:00Z&to=...&show=errors
// With no key, the page follows the worst series. `from` and `to` are times, or events' positions.

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function linkTo(fields) {
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null))}`;
}

const go = (changes) => (location.hash = linkTo({ ...address(), ...changes }));

/** The fields that name a stream. An empty one is for a stream that lacks what the others have. */
function streamFields(stream, streams = [{ stream }]) {
  const isUsed = (i) => streams.some((each) => each.stream[i] != null);
  return Object.fromEntries(PARTS.map((part, i) => [part, isUsed(i) ? (stream[i] ?? "") : null]));
}

/** The worst of a series' streams that the address allows. `live.py` agrees. */
function chosenStream({ streams, first }) {
  const asked = address();
  const fits = ({ stream }) => PARTS.every((part, i) => !(part in asked) || asked[part] === (stream[i] ?? ""));
  return [streams[first], ...streams].find(fits);
}

function zoomFields(clock, [from, to]) {
  if (clock !== "time") return { from: Math.max(0, Math.floor(from)), to: Math.ceil(to) };
  const text = (seconds) => new Date(1000 * seconds).toJSON()?.replace(".000", "");
  return { from: text(Math.floor(from)), to: text(Math.ceil(to)) };
}

const NO_ZOOM = { from: null, to: null };

/** The address's `{clock, range}`, if it has one that makes sense. */
function zoom() {
  const { from, to } = address();
  const clock = /^\d+$/.test(from) ? "position" : "time";
  const range = [from, to].map((end) => (clock === "time" ? Date.parse(end) / 1000 : Number(end)));
  return range[0] < range[1] ? { clock, range } : null;
}

/** What the reader has typed or unfolded, which is not worth a place in the URL. */
const local = { find: "", lines: 200, allIncidents: false, allAlarms: false };

function remember(changes) {
  Object.assign(local, changes);
  dispatchEvent(new Event("viewchange"));
}
