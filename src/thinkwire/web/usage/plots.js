// Draws stacked bars as SVG, with a legend and a table of the same numbers.
//
// A plot is {title, heading, labels, series: [{name, style, values}], format, tick}: one value for each label.

import { html, svg, table } from "../dom.js";
import { brief, sum } from "../numbers.js";
import { short, shortened } from "../words.js";

// Each series has a texture as well as a colour. These are paths on a tile of 8 by 8.
const TEXTURES = ["", "M-2 2l4-4M0 8l8-8M6 10l4-4", "M4 3v2", "M0 4h8", "M-2 6l4 4M0 0l8 8M6-2l4 4", "M4 0v8", "M0 4h8M4 0v8"];
const CHARACTER = 7;

const totalsOf = ({ labels, series }) => labels.map((_, at) => sum(series.map(({ values }) => values[at])));
const fill = (style) => `url(#series-${style})`;
const text = (x, y, anchor, ...words) => svg("text", { x, y, "text-anchor": anchor }, words);

/** The fills that every plot refers to. The page needs them once. */
export function fills() {
  const tile = { width: 8, height: 8 };
  const patterns = TEXTURES.map((d, index) =>
    svg(
      "pattern",
      { id: `series-${index}`, patternUnits: "userSpaceOnUse", ...tile },
      svg("rect", tile),
      svg("path", { d }),
    ),
  );
  return svg("svg", { class: "fills", "aria-hidden": true }, patterns);
}

/** The rectangles of one bar. `place` gives the box for a part that starts at `from`. */
function stack({ labels, series, format }, at, place) {
  let from = 0;
  return series.flatMap(({ name, style, values }) => {
    if (!values[at]) return [];
    const box = place(from, values[at]);
    from += values[at];
    const tip = svg("title", {}, `${labels[at]}, ${name}: ${format(values[at])}`);
    return svg("rect", { ...box, fill: fill(style) }, tip);
  });
}

/** A round step that reaches `most` in at most four. */
function stepFor(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * 4 >= most);
}

/** Upright bars, for labels that have an order. */
export function columns(plot, width) {
  const { labels, series, tick = String } = plot;
  const most = Math.max(...totalsOf(plot)) || 1;
  const counts = series.every(({ values }) => values.every(Number.isInteger));
  const step = Math.max(stepFor(most), counts ? 1 : 0);
  const levels = Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => at * step);
  const left = Math.max(...levels.map((level) => brief(level).length)) * CHARACTER + 10;
  const [top, base] = [10, 180];
  const scale = (base - top) / levels.at(-1);
  const slot = (width - left - 12) / labels.length;
  const thickness = Math.min(slot * 0.78, 56);
  const every = Math.ceil(((Math.max(...labels.map((label) => tick(label).length)) + 1) * CHARACTER) / slot);

  const grid = levels.flatMap((level) => {
    const y = base - level * scale;
    return [svg("line", { x1: left, x2: width, y1: y, y2: y }), text(left - 8, y + 4, "end", brief(level))];
  });
  const bars = labels.flatMap((label, at) => {
    const middle = left + (at + 0.5) * slot;
    const parts = stack(plot, at, (from, value) => ({
      x: middle - thickness / 2,
      y: base - (from + value) * scale,
      width: thickness,
      height: value * scale,
    }));
    return (labels.length - 1 - at) % every ? parts : [...parts, text(middle, base + 18, "middle", tick(label))];
  });
  return svg("svg", { viewBox: `0 0 ${width} ${base + 24}` }, grid, bars);
}

/** Level bars, each under its name. */
export function rows(plot, width) {
  const pitch = 44;
  const totals = totalsOf(plot);
  const scale = width / (Math.max(...totals) || 1);
  const bars = plot.labels.flatMap((label, at) => {
    const total = plot.format(totals[at]);
    const room = Math.max(Math.floor(width / CHARACTER) - total.length - 2, 6);
    const y = at * pitch + 14;
    return [
      // Wide letters are clipped, and leave the total clear.
      svg("svg", { y: y - 14, width: room * CHARACTER, height: 20 }, text(0, 14, "start", shortened(label, room), svg("title", {}, label))),
      text(width, y, "end", total),
      ...stack(plot, at, (from, value) => ({ x: from * scale, y: y + 6, width: value * scale, height: 16 })),
    ];
  });
  return svg("svg", { viewBox: `0 0 ${width} ${plot.labels.length * pitch}` }, bars);
}

function legend({ series }) {
  const size = { width: 16, height: 16 };
  const swatch = (style) => svg("svg", { ...size, "aria-hidden": true }, svg("rect", { ...size, fill: fill(style) }));
  return html("ul", { class: "legend" }, series.map(({ name, style }) => html("li", {}, swatch(style), short(name))));
}

function numbers({ heading, labels, series, format }) {
  const body = labels.map((label, at) => [short(label), ...series.map(({ values }) => format(values[at]))]);
  return html("details", {}, html("summary", {}, "Table"), table([heading, ...series.map(({ name }) => short(name))], body));
}

export const card = (title, ...content) => html("figure", { class: "card", "data-key": title }, html("figcaption", {}, title), ...content);

/** `draw` is `columns` or `rows`. It runs at the width that the figure gets, so text keeps its size. */
export function figure(draw, plot) {
  if (plot.missing) return card(plot.title, html("p", { class: "note" }, plot.missing));
  const area = html("div", { class: "plot", role: "img", "aria-label": `${plot.title}. A table follows.` });
  let drawn = 0;
  new ResizeObserver(([{ contentRect: { width } }]) => {
    if (!width || width === drawn) return;
    drawn = width;
    requestAnimationFrame(() => {
      area.replaceChildren(draw(plot, width));
      area.style.minHeight = "";
    });
  }).observe(area);
  return card(plot.title, legend(plot), area, numbers(plot));
}
