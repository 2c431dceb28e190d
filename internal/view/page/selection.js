// The selection is the address's fragment, so links make it, Back undoes it, and it survives a reload.

import { html } from "./dom.js";

/**
 * @typedef {object} Selection
 * @property {string} place
 * @property {string} [near] A place in the subnet whose LID the place is.
 * @property {string} [from] The start of the route that is lit.
 * @property {string} [to] Its end.
 * @property {string} [qp] The QP whose route that is.
 */

/** @returns {Selection} */
export function selection() {
  return { place: "", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/** @param {Selection} chosen */
function fragment(chosen) {
  const parameters = new URLSearchParams(Object.entries(chosen).filter(([, value]) => value));
  return `#${parameters.toString().replaceAll("%2F", "/")}`;
}

/**
 * @param {Selection} chosen
 * @param {"assign" | "replace"} how Whether Back leads to the selection before it, or skips that.
 */
export function select(chosen, how = "assign") {
  location[how](fragment(chosen));
}

/**
 * @param {Selection} chosen
 * @param {string} text
 */
export function linkTo(chosen, text = chosen.place) {
  return html("a", { href: fragment(chosen) }, text);
}
