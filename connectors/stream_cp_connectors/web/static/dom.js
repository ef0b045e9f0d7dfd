// Describes the page as plain objects, and changes only what differs from the last description.
// So a refresh keeps the focus, the scroll position and selected text.
// Data reaches the page only as text nodes and attribute values, so a name can never become markup.

/** `h("p.quiet", {}, ...)`. A `key` or an `id` tells siblings apart when they change places. */
function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, properties: { class: classes.join(" ") || null, ...properties }, children: children.flat(3) };
}

function render(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [node.identity, node]));
  const nodes = children.flatMap((child, place) => {
    if (!child) return [];
    const identity = JSON.stringify([child.tag, child.properties?.key ?? child.properties?.id ?? place]);
    const node = old.get(identity) ?? (child.tag ? document.createElement(child.tag) : new Text());
    old.delete(identity);
    if (child.tag) patch(node, child);
    else if (node.data !== child) rewrite(node, child);
    return Object.assign(node, { identity });
  });
  for (const node of old.values()) node.remove();
  if (nodes.some((node, place) => node !== parent.childNodes[place])) arrange(parent, nodes);
}

function patch(node, { properties, children }) {
  if (!("spec" in properties)) render(node, children); // a chart owns its children
  const before = node.described ?? {};
  for (const name of Object.keys({ ...before, ...properties })) {
    const value = properties[name];
    if (value === before[name] || name === "key") continue;
    if (/^(on|spec$|value$)/.test(name)) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.described = properties;
}

/** Replace only the middle that differs, which leaves a selection around it in place. */
function rewrite(node, text) {
  const most = Math.min(node.length, text.length);
  let [start, end] = [0, 0];
  while (start < most && node.data[start] === text[start]) start++;
  while (start + end < most && node.data.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, node.length - start - end, text.slice(start, text.length - end));
}

/** A node that moves loses its focus and selection, so the others move around the one in use. */
function arrange(parent, nodes) {
  const holding = (inner) => nodes.find((node) => node.contains(inner));
  const pivot =
    holding(document.activeElement) ?? holding(getSelection().anchorNode) ?? nodes.find((node) => node.parentNode);
  if (!pivot) return parent.append(...nodes);
  const at = nodes.indexOf(pivot);
  for (let i = at - 1; i >= 0; i--) if (nodes[i].nextSibling !== nodes[i + 1]) nodes[i + 1].before(nodes[i]);
  for (let i = at + 1; i < nodes.length; i++)
    if (nodes[i].previousSibling !== nodes[i - 1]) nodes[i - 1].after(nodes[i]);
}

/** For a list of links that is one stop for the Tab key: the arrows move within it. */
function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (!step || event.altKey) return;
  const links = [...event.currentTarget.querySelectorAll("a")];
  links[links.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}

const pill = (text, tone) => h("span.pill", { "data-tone": tone }, text);

/** `[name, value]` pairs; those with no value are left out. */
function tiles(id, figures) {
  const tile = ([name, value]) => h("div", { key: name }, h("dd", {}, value), h("dt", {}, name));
  return h("dl.tiles", { id }, figures.filter(([, value]) => value).map(tile));
}

/** A titled picture. `whose` says what it is of, and `legend` has `[swatch, words]` pairs. */
function figure({ id, title, whose, note, legend = [], tools, wide }, ...body) {
  const entry = ([swatch, words]) => h("span", {}, h(`i.${swatch}`, {}), words);
  const heading = h("h3", {}, title, " ", h("span.whose", {}, whose));
  const keys = h("span.legend", {}, legend.filter(Boolean).map(entry));
  const caption = h("figcaption", {}, heading, tools, wide && keys);
  return h(wide ? "figure.wide" : "figure", { id }, caption, body, !wide && keys, note && h("p.note", {}, note));
}

/** Rows of `{name, value, text, more, tone}`, as bars from 0 to `most`, with a tick at `mark`. */
function bars(rows, most, mark) {
  const row = ({ name, value, text, more, tone }) => {
    const track = { "--value": (value ?? 0) / most, "--mark": mark / most, "data-marked": mark != null };
    const figures = [h("b", {}, text), h("span.quiet", {}, more)];
    return h("li", { "data-tone": tone }, h("span.name", { title: name }, name), h("span.track", track), figures);
  };
  return h("ul.bars", {}, rows.map(row));
}
