// Finds what the pointer is on.

/** @import { Camera } from "./camera.js" */
/** @import { Box, Link, Point } from "./graph.js" */
/** @import { Scene } from "./paint.js" */

/** @typedef {{ place: string, link?: Link }} Target */

/**
 * @param {Scene} scene
 * @param {Camera} camera
 * @param {Point} pixel
 * @returns {Target | undefined}
 */
export function pick({ graph, layout, chosenLinks, route }, camera, pixel) {
  const point = camera.toLayout(pixel);
  const reach = 4 / camera.zoom;
  /** @type {(link: Link) => Target} */
  const targetOf = (link) => ({ place: link.fromPlace, link });

  const marked = [...graph.sickLinks.keys()].find((link) => distance(point, link.markAt) < 2 * reach);
  if (marked) {
    return targetOf(marked);
  }
  const node = graph.nodes.find((n) => !(n.inRack && camera.foldsHosts) && contains(n, point, reach / 2));
  if (node) {
    return { place: node.name };
  }
  const rack = layout.racks.find((r) => camera.foldsHosts && contains(r, point, 0));
  if (rack) {
    return { place: rack.leaf.name };
  }

  const lit = new Set([...chosenLinks, ...route, ...graph.sickLinks.keys(), ...graph.flows.keys()]);
  /** @type {(link: Link) => boolean} */
  const isDrawn = (link) =>
    link.style === "plain" || link.style === "faint" || (link.style !== "bundled" && !camera.foldsHosts);
  let nearest;
  let least = reach;
  for (const link of graph.links.filter((l) => isDrawn(l) || lit.has(l))) {
    const away = distanceToPath(point, link.path) / (lit.has(link) ? 2 : 1);
    if (away < least) {
      nearest = link;
      least = away;
    }
  }
  return nearest && targetOf(nearest);
}

/** @type {(box: Box, p: Point, margin: number) => boolean} */
function contains(box, p, margin) {
  const isAcross = p.x >= box.x - margin && p.x <= box.x + box.width + margin;
  return isAcross && p.y >= box.y - margin && p.y <= box.y + box.height + margin;
}

/** @type {(a: Point, b: Point) => number} */
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** @type {(p: Point, path: Point[]) => number} */
function distanceToPath(p, path) {
  let least = Infinity;
  for (const [i, b] of path.entries()) {
    const a = path[i - 1] ?? b;
    const dx = b.x - a.x;
    const dy = b.y - a.y;
    const projected = ((p.x - a.x) * dx + (p.y - a.y) * dy) / (dx * dx + dy * dy || 1);
    const part = Math.min(Math.max(projected, 0), 1);
    least = Math.min(least, distance(p, { x: a.x + part * dx, y: a.y + part * dy }));
  }
  return least;
}
