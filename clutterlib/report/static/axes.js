// A pair of axes in an SVG picture. A tick is [value, label].
import { shape } from "./elements.js";

export const picture = (width, height, description, ...parts) => shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description }, ...parts);
export const label = (x, y, words, anchor = "middle", more = {}) => shape("text", { x, y, dy: ".35em", "text-anchor": anchor, ...more }, words);

// The limits of the values that are known, with a margin, and at least `leastSpan` apart.
export function limitsOf(values, leastSpan, margin = 0.05) {
  const known = values.filter((value) => value !== null);
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  const reach = Math.max((high - low) * (0.5 + margin), leastSpan / 2);
  return [(low + high) / 2 - reach, (low + high) / 2 + reach];
}

export function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10, 20].find((factor) => factor * decade >= least);
}

export function multiples([low, high], step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

export function roundTicks([low, high], most, leastStep = 1e-6) {
  const step = roundStep(Math.max((high - low) / most, leastStep));
  return multiples([low, high], step).map((value) => [value, String(Number(value.toPrecision(10))).replace("-", "−")]);
}

// The name and ticks of an axis of time, which is in seconds or pings.
export function timeScale(limits, unit, most) {
  // A ping's number stands at its middle.
  if (unit === "ping") return ["Ping", roundTicks(limits.map((limit) => limit - 0.5), most, 1).map(([ping, words]) => [ping + 0.5, words])];
  const [name, seconds] = limits[1] - limits[0] > 7200 ? ["Time (h)", 3600] : ["Time (s)", 1];
  const ticks = roundTicks(limits.map((limit) => limit / seconds), most);
  return [name, ticks.map(([value, words]) => [value * seconds, words])];
}

export class Axes {
  constructor(left, top, width, height, xLimits, yLimits) {
    Object.assign(this, { left, top, width, height, xLimits, yLimits, right: left + width, bottom: top + height });
  }

  x(value) {
    return this.left + (this.width * (value - this.xLimits[0])) / (this.xLimits[1] - this.xLimits[0]);
  }

  y(value) {
    return this.bottom - (this.height * (value - this.yLimits[0])) / (this.yLimits[1] - this.yLimits[0]);
  }

  // The pixels of the points that are known.
  pixels(xs, ys) {
    return xs.flatMap((x, index) => (x === null || ys[index] === null ? [] : [[this.x(x), this.y(ys[index])]]));
  }

  get box() {
    return { x: this.left, y: this.top, width: this.width, height: this.height };
  }

  // Holds shapes, and hides what lies outside the axes.
  clipped(...shapes) {
    return shape("svg", { ...this.box, viewBox: Object.values(this.box).join(" ") }, ...shapes);
  }

  image(href) {
    return shape("image", { ...this.box, href, preserveAspectRatio: "none" });
  }

  frame(title) {
    return shape("g", {}, label(this.left, this.top - 13, title, "start", { class: "title" }), shape("rect", { ...this.box, class: "frame" }));
  }

  below(name, ticks) {
    const marks = ticks.flatMap(([value, words]) => [
      shape("path", { d: `M${this.x(value)},${this.bottom}v4`, class: "frame" }),
      label(this.x(value), this.bottom + 14, words),
    ]);
    return shape("g", {}, ...marks, label(this.left + this.width / 2, this.bottom + 32, name));
  }

  beside(name, ticks, isRight = false) {
    const [edge, out, anchor] = isRight ? [this.right, 1, "start"] : [this.left, -1, "end"];
    const marks = ticks.flatMap(([value, words]) => [
      shape("path", { d: `M${edge},${this.y(value)}h${4 * out}`, class: "frame" }),
      label(edge + 7 * out, this.y(value), words, anchor),
    ]);
    const x = edge + out * (20 + 8.5 * Math.max(0, ...ticks.map(([, words]) => words.length)));
    const y = this.top + this.height / 2;
    return shape("g", {}, ...marks, label(x, y, name, "middle", { transform: `rotate(-90 ${x} ${y})` }));
  }
}

const pixel = ([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`;
// Round caps draw a stroke of no length as a dot, so a line of one point shows too.
export const lineThrough = (pixels) => `M${pixels.map(pixel).join(" ")}h0`;
export const dotsAt = (pixels) => pixels.map((point) => `M${pixel(point)}h0`).join("");
