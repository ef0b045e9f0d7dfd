// Numbers, times and names as the page words them. Every time is in UTC.

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const whole = orDash(new Intl.NumberFormat("en").format);
const percent = orDash((value) => `${+(100 * value).toFixed(2)}%`);
const share = orDash((value) => `${(100 * value).toFixed(1)}%`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
const count = (events) => (events < 1e6 ? whole(events) : compact(events));
const counted = (amount, noun, plural = `${noun}s`) => `${count(amount)} ${amount === 1 ? noun : plural}`;

function number(digits) {
  const plainly = new Intl.NumberFormat("en", { maximumSignificantDigits: digits }).format;
  const isPlain = (value) => value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e12);
  return orDash((value) => (isPlain(value) ? plainly(value) : (+value.toPrecision(digits)).toExponential()));
}
const [rough, exact] = [number(3), number(10)];

/** Epoch seconds as "2024-03-01 12:30:05", without the zeros that it may end in. */
function moment(seconds) {
  const text = new Date(1000 * Math.floor(seconds)).toJSON()?.slice(0, 19).replace("T", " ") ?? "";
  return text.replace(/( 00:00)?:00$/, "");
}

/** An event, by its time if it has one. */
const when = ({ time, id }) => (time == null ? `event ${id}` : moment(time));

function duration(seconds) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return counted(Math.floor(seconds / length), unit);
}

const PARTS = ["version", "group", "horizon"]; // of a stream's name, after its key

const partsOf = (stream = []) => PARTS.flatMap((part, i) => (stream[i] == null ? [] : `${part} ${stream[i]}`));
const titleOf = (key, stream) => [key, ...partsOf(stream)].filter(Boolean).join(" · ");

/** One word of a command. Control characters are spelt out, so that pasting it runs nothing else. */
function quoted(word) {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  const hex = (byte) => `\\x${byte.toString(16).padStart(2, "0")}`;
  const piece = (text) => {
    if (/^['\\]$/.test(text)) return `\\${text}`;
    return /^\p{C}/u.test(text) ? `$'${[...new TextEncoder().encode(text)].map(hex).join("")}'` : `'${text}'`;
  };
  return (word.match(/['\\]|\p{C}+|[^'\\\p{C}]+/gu) ?? [""]).map(piece).join("");
}
