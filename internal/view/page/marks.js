// The signs for what is wrong. Each has a shape of its own, so that none depends on its colour.

import { html } from "./dom.js";

/** @import { Point } from "./graph.js" */
/** @import { Health } from "./types.js" */

/** @type {Record<Health, { sign: string, outline: string, detail: string }>} */
const marks = {
  off: { sign: "✕", outline: "M-7-7H7V7H-7Z", detail: "M-3.5-3.5L3.5 3.5M-3.5 3.5L3.5-3.5" },
  down: { sign: "✕", outline: "M-7-7H7V7H-7Z", detail: "M-3.5-3.5L3.5 3.5M-3.5 3.5L3.5-3.5" },
  inactive: { sign: "○", outline: "M0-6A6 6 0 1 1-.1-6Z", detail: "M0-2A2 2 0 1 1-.1-2Z" },
  degraded: { sign: "▼", outline: "M-9-7H9L0 9Z", detail: "" },
  erring: { sign: "!", outline: "M0-10L9 0L0 10L-9 0Z", detail: "M0-5V1.5M0 3V5" },
};

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Point} at
 * @param {Health} health
 * @param {string} colour
 * @param {string} background
 */
export function paintMark(pen, at, health, colour, background) {
  const outline = new Path2D(marks[health].outline);
  pen.save();
  pen.translate(at.x, at.y);
  pen.fillStyle = colour;
  pen.strokeStyle = background;
  pen.lineWidth = 3;
  pen.stroke(outline);
  pen.fill(outline);
  pen.lineWidth = 2;
  pen.stroke(new Path2D(marks[health].detail));
  pen.restore();
}

/**
 * Returns the sign for use in text.
 * @param {Health} health
 */
export function mark(health) {
  return html("span", { class: `mark ${health}`, role: "img", "aria-label": health }, marks[health].sign);
}
