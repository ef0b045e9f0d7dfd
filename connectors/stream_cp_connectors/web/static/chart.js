// The one chart that every picture uses. uPlot does the axes and the pointer; layers do the ink.
//
//   chart({ x, domain, range, height, layers, describe, label, clock | names, xTick, yTick, onzoom })
//
// `describe(i)` words the point at `x[i]`. The arrow keys reach each point, + and - zoom, 0 resets.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const finite = (values) => values.filter((value) => value != null).sort((a, b) => a - b);
const quantile = (sorted, level) => sorted[Math.round(level * (sorted.length - 1))];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const indices = (values) => values.map((_, i) => i);

function padded(low, high, share = 0.06) {
  const margin = share * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

function chart(spec) {
  const label = `${spec.label}. Arrow keys read the values${spec.onzoom ? "; plus and minus zoom" : ""}.`;
  return h("chart-view", {
    spec,
    tabindex: 0,
    role: "application",
    "aria-label": label,
    "--height": `${spec.height}px`,
  });
}

function timeTick(seconds, step, isFirst) {
  const format = (options) => new Date(1000 * seconds).toLocaleString("en-GB", { timeZone: "UTC", ...options });
  const [year, month, day] = ["numeric", "short", "numeric"];
  if (step >= 28 * 86400) return format(step >= 365 * 86400 ? { year } : { year, month });
  if (step >= 86400) return format(isFirst ? { year, month, day } : { month, day });
  if (seconds % 86400 === 0) return format({ month, day });
  return seconds % 1 ? "" : new Date(1000 * seconds).toJSON().slice(11, step < 60 ? 19 : 16);
}

class ChartView extends HTMLElement {
  #spec;
  #plot;
  #index = null; // of the point that the keyboard has reached
  #tip = Object.assign(document.createElement("div"), { className: "tip", role: "status", hidden: true });
  #resizes = new ResizeObserver(() => this.#draw());

  set spec(spec) {
    if (spec.clock !== this.#spec?.clock) this.#discard();
    this.#spec = spec;
    if (this.isConnected) queueMicrotask(() => this.#draw());
  }

  get spec() {
    return this.#spec;
  }

  connectedCallback() {
    this.#resizes.observe(this);
    this.onkeydown = (event) => this.#press(event);
    this.onfocus = () => this.matches(":focus-visible") && this.#reach(this.#visible().at(-1));
    this.onblur = () => this.#reach(null);
    this.ondblclick = () => this.#spec.onzoom?.(null);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.#discard();
  }

  #discard() {
    this.#plot?.destroy();
    this.#plot = null;
  }

  #draw() {
    const [{ x, height }, width] = [this.#spec, this.clientWidth];
    if (!width) return;
    const data = [x, x.map(() => 0)];
    if (!this.#plot) {
      this.#plot = new uPlot({ ...this.#options(), width, height }, data, this);
      return this.append(this.#tip);
    }
    if (width !== this.#plot.width || height !== this.#plot.height) this.#plot.setSize({ width, height });
    this.#plot.setData(data);
  }

  #options() {
    const font = `11px ${getComputedStyle(this).fontFamily}`;
    const axis = { stroke: () => colour("quiet"), font, ticks: { show: false }, gap: 6 };
    const xAxis = { size: 26, grid: { show: false }, space: () => this.#tickSpace(), values: this.#xTicks };
    const yAxis = {
      size: (_, ticks) => Math.max(48, 14 + 6.6 * Math.max(0, ...(ticks ?? []).map((tick) => tick.length))),
      grid: { stroke: () => colour("line"), width: 1 },
      space: 26,
      values: (_, ticks) => ticks.map((tick) => (this.#spec.yTick ?? exact)(tick)),
    };
    return {
      padding: [14, 12, 0, 0],
      legend: { show: false },
      tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
      cursor: { y: false, points: { show: false }, drag: { x: !!this.#spec.onzoom, setScale: false, dist: 5 } },
      scales: {
        x: { time: this.#spec.clock === "time", range: () => this.#spec.domain },
        y: { range: () => this.#spec.range },
      },
      series: [{}, { paths: () => null, points: { show: false } }],
      axes: [
        { ...axis, ...xAxis },
        { ...axis, ...yAxis },
      ],
      hooks: {
        draw: [() => this.#paint()],
        setCursor: [({ cursor }) => this.#showTip(this.#index ?? (cursor.left < 0 ? null : cursor.idx))],
        setSelect: [() => this.#zoomToSelection()],
      },
    };
  }

  #tickSpace() {
    const { names, clock } = this.#spec;
    return names ? 14 + 7 * Math.min(10, Math.max(...names.map((name) => name.length))) : clock ? 68 : 56;
  }

  #xTicks = (plot, ticks, _axis, _space, step) => {
    const { clock, names, xTick = (at) => (Number.isInteger(at) ? compact(at) : "") } = this.#spec;
    const word = (at, i) => {
      if (clock === "time") return timeTick(at, step, !i);
      return names ? (names[at] ?? "").slice(0, 10) : (clock && !i ? "event " : "") + xTick(at);
    };
    const fits = (text, at) => plot.valToPos(at, "x") + 3 * text.length < plot.bbox.width / devicePixelRatio + 12;
    return ticks.map(word).map((text, i) => (fits(text, ticks[i]) ? text : ""));
  };

  /** Layers draw in CSS pixels. `x()` and `y()` place data, and `y()` stops at the edges. */
  #paint() {
    const [plot, scale] = [this.#plot, devicePixelRatio];
    const [left, top, width, height] = ["left", "top", "width", "height"].map((side) => plot.bbox[side] / scale);
    const x = (value) => left + clamp(plot.valToPos(value, "x"), -1e4, 1e4);
    const y = (value) => top + clamp(plot.valToPos(value, "y"), 0, height);
    for (const layer of this.#spec.layers.flat().filter(Boolean)) {
      const pen = plot.ctx;
      pen.save();
      pen.scale(scale, scale);
      pen.clip(new Path2D(`M ${left} 0 h ${width} V ${top + height + 4} H ${left} Z`));
      pen.lineJoin = "round";
      pen.font = `600 10px ${getComputedStyle(this).fontFamily}`;
      pen.setLineDash([]);
      pen.beginPath();
      layer({ pen, x, y, left, top, right: left + width, bottom: top + height });
      pen.restore();
    }
  }

  #showTip(index) {
    const tip = this.#tip;
    tip.hidden = index == null || index >= this.#spec.x.length;
    if (tip.hidden) return;
    tip.textContent = this.#spec.describe(index);
    tip.style.left = 0; // so that it is measured unsqueezed
    const at = this.#plot.over.offsetLeft + this.#plot.valToPos(this.#spec.x[index], "x");
    const beside = at > this.clientWidth / 2 ? at - tip.offsetWidth - 12 : at + 12;
    tip.style.left = `${clamp(beside, 0, this.clientWidth - tip.offsetWidth)}px`;
  }

  #zoomToSelection() {
    const plot = this.#plot;
    const { left, width } = plot.select;
    if (!width) return;
    plot.setSelect({ width: 0, height: 0 }, false);
    this.#spec.onzoom([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
  }

  #visible() {
    const { x, domain } = this.#spec;
    return indices(x).filter((i) => domain[0] <= x[i] && x[i] <= domain[1]);
  }

  #reach(index = null) {
    this.#index = index;
    this.#plot?.setCursor({ left: index == null ? -10 : this.#plot.valToPos(this.#spec.x[index], "x"), top: 10 });
  }

  #press(event) {
    const [{ x, domain, onzoom }, visible] = [this.#spec, this.#visible()];
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2, 0: Infinity, Escape: Infinity }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || (factor && onzoom))) return;
    event.preventDefault();
    if (step) return visible.length && this.#reach(clamp((this.#index ?? Infinity) + step, visible[0], visible.at(-1)));
    const centre = x[this.#index] ?? (domain[0] + domain[1]) / 2;
    const [from, to] = domain.map((end) => centre + factor * (end - centre));
    onzoom(factor === Infinity || (from <= x[0] && to >= x.at(-1)) ? null : [from, to]);
  }
}

customElements.define("chart-view", ChartView);
