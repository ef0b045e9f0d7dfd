// The series, one row each and worst first, and the search through them.

/** A row comes as an array, which keeps a report on 10,000 series small. */
const lineOf = ([key, status, coverage, labels, impact, strip]) => ({ key, status, coverage, labels, impact, strip });

/** The rows whose keys hold what was typed, an exact match first. */
function linesFound(view) {
  const find = local.find.toLowerCase();
  const found = view.lines.filter(([key]) => key.toLowerCase().includes(find));
  return found.sort(([a], [b]) => (b.toLowerCase() === find) - (a.toLowerCase() === find));
}

/** A link to another series keeps the zoom, so that the two can be compared. */
function seriesLink(key) {
  const { from, to } = address();
  return linkTo({ key, from, to });
}

function seriesRow({ key, status, coverage, labels, impact, strip }, { statuses }, isChosen, isStop) {
  const [words, tone] = statuses[status];
  const cell = (each) => h("i", { "data-tone": statuses[each][1] });
  const excess = impact > 0 && tone !== "good" ? `, ${counted(impact, "miss", "misses")} too many` : "";
  return h(
    "a",
    {
      key,
      href: seriesLink(key),
      title: key,
      "aria-current": isChosen,
      tabindex: isStop ? 0 : -1,
      onclick: revealDetail,
    },
    h("span.name", {}, key),
    pill(words, tone),
    h("b", {}, share(coverage)),
    h("span.note", {}, counted(labels, "label") + excess),
    h("span.strip", { title: "Its horizons, groups and versions" }, [...strip].map(cell)),
  );
}

/** Scroll to the series' card if it lies below the list, or if a pointer has left it above. */
function revealDetail(click) {
  const card = document.getElementById("detail");
  const isAbove = click?.detail && card.getBoundingClientRect().top < 0;
  if (isAbove || matchMedia("(max-width: 960px)").matches) card.scrollIntoView();
}

function listCard(view, chosen, openFirstFound) {
  const found = linesFound(view);
  const [shown, matches] = [found.slice(0, local.lines).map(lineOf), view.found ?? found.length];
  const stop = shown.find(({ key }) => key === chosen) ?? shown[0];
  const search = {
    id: "find",
    type: "search",
    placeholder: "Find a key",
    "aria-label": "Find a key",
    oninput: ({ target }) => remember({ find: target.value.trim(), lines: 200 }),
    onkeydown: ({ key }) => {
      if (key === "Enter") openFirstFound();
    },
  };
  const more = () => remember({ lines: local.lines + 500 });
  return h(
    "section.card",
    { id: "series" },
    h("div.bar", {}, h("h2", {}, "Series, worst first"), h("input", search)),
    h(
      "nav.scroll",
      { onkeydown: moveFocus },
      shown.map((each) => seriesRow(each, view, each.key === chosen, each === stop)),
    ),
    !shown.length && h("p.empty", {}, "No key has that in its name."),
    matches > shown.length &&
      h("p.note", { id: "listed" }, `${whole(shown.length)} of ${whole(matches)}. The search covers them all.`),
    found.length > shown.length && h("button", { onclick: more }, "Show more"),
  );
}
