// Finds the rows, columns and planes of a mesh or a torus whose switches are listed or named row by row.

import { byName, switchesNextTo } from "./graph.js";

/** @import { Node } from "./graph.js" */

/** @typedef {{ order: Node[], columns: number, rows: number }} Grid The switches fill one plane after another. */

/** @type {(n: number) => number[]} The largest first. */
const divisors = (n) => Array.from({ length: n }, (_, i) => n - i).filter((d) => n % d === 0);

/**
 * Returns the share of the cables that join neighbours along one of a grid's three axes.
 * @param {Grid} grid
 */
function fitOf({ order, columns, rows }) {
  const index = new Map(order.map((node, i) => [node, i]));
  const axes = [
    { stride: 1, size: columns },
    { stride: columns, size: rows },
    { stride: columns * rows, size: order.length / (columns * rows) },
  ];
  /** @type {(i: number, j: number) => boolean} */
  function areNeighbours(i, j) {
    const steps = axes.map(({ stride, size }) => {
      const apart = Math.abs((Math.floor(i / stride) % size) - (Math.floor(j / stride) % size));
      return Math.min(apart, size - apart);
    });
    return steps.reduce((a, b) => a + b) === 1;
  }
  const fits = order.flatMap((node, i) => switchesNextTo(node).map((next) => areNeighbours(i, index.get(next) ?? i)));
  return fits.filter(Boolean).length / fits.length;
}

/**
 * Returns the grid that the most cables follow or, if none fits, a square one.
 * @param {Node[]} switches
 * @returns {Grid}
 */
export function findGrid(switches) {
  const named = switches.toSorted((a, b) => byName(a.name, b.name));
  const side = Math.ceil(Math.sqrt(switches.length));
  let best = { order: named, columns: side, rows: side };
  let bestFit = 0.8;
  for (const order of [switches, named]) {
    for (const columns of divisors(order.length)) {
      for (const rows of divisors(order.length / columns)) {
        const fit = fitOf({ order, columns, rows });
        if (fit > bestFit) {
          best = { order, columns, rows };
          bestFit = fit;
        }
      }
    }
  }
  return best;
}
