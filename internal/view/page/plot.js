// Plots a place's traffic over its last minutes.

import { html, svg } from "./dom.js";
import { bitRate } from "./format.js";

/** @import { Sample } from "./types.js" */

/** A sample that is this much older than the next has idle seconds after it. */
const idleGap = 1.6;

/** @param {Sample[]} samples The oldest first. Idle seconds have none. */
export function plot(samples) {
  const minutes = Math.min(Math.max(Math.ceil((samples[0]?.age ?? 0) / 60), 1), 5);
  const span = 60 * minutes;
  const top = samples.reduce((most, s) => Math.max(most, s.sent, s.received), 0);
  const latest = samples.findLast((s) => s.age < idleGap);

  /** @param {"sent" | "received"} direction */
  function line(direction) {
    /** @type {(age: number, rate: number) => string} */
    const point = (age, rate) => `${(span - age).toFixed(1)},${(97 - (90 * rate) / (top || 1)).toFixed(1)}`;
    const points = [point(span, 0)];
    for (const [i, sample] of samples.entries()) {
      if ((samples[i - 1]?.age ?? Infinity) - sample.age > idleGap) {
        points.push(point(sample.age + 1, 0));
      }
      points.push(point(sample.age, sample[direction]));
      if (sample.age - (samples[i + 1]?.age ?? 0) > idleGap) {
        points.push(point(sample.age - 1, 0));
      }
    }
    points.push(point(0, latest?.[direction] ?? 0));
    return svg("polyline", { class: direction, points: points.join(" ") });
  }

  const label = `last ${minutes} min, peak ${bitRate(top)}`;
  const frame = { class: "plot", viewBox: `0 0 ${span} 100`, preserveAspectRatio: "none" };
  return html(
    "figure",
    {},
    svg("svg", { ...frame, role: "img", "aria-label": label }, line("sent"), line("received")),
    html(
      "figcaption",
      {},
      html("span", { class: "sent" }, `━ out ${bitRate(latest?.sent ?? 0)}`),
      html("span", { class: "received" }, `┅ in ${bitRate(latest?.received ?? 0)}`),
      html("span", { class: "faint" }, label),
    ),
  );
}
