// Gives each link its path, once the nodes have their places.

import { centre, isSwitch, otherEnd } from "./graph.js";

/** @import { Box, Graph, Link, Node, Point } from "./graph.js" */
/** @import { Layout, Rack } from "./layout.js" */

/**
 * @param {Graph} graph
 * @param {Layout} layout
 */
export function wire(graph, layout) {
  for (const rack of layout.racks) {
    wireRack(rack);
    wireSpares(rack);
  }
  const rest = graph.links.filter((link) => link.style === "plain");
  const isGrid = (/** @type {Link} */ link) => layout.isMesh || link.from.level === link.to.level;
  const isLevel = (/** @type {Link} */ link) => isSwitch(link.from) === isSwitch(link.to) && isGrid(link);
  wireLevel(rest.filter(isLevel), layout);
  wireUpright(
    graph.nodes,
    rest.filter((link) => !isLevel(link)),
  );
  for (const link of rest) {
    if (link.from.plane !== link.to.plane) {
      link.style = "faint";
    } else if (layout.core && Math.min(link.from.y, link.to.y) < layout.core.y + layout.core.height) {
      link.style = "bundled";
    }
  }
}

/**
 * @param {Link} link
 * @param {Node} start
 * @param {Point[]} path From start.
 */
function setPath(link, start, path) {
  link.path = link.from === start ? path : path.toReversed();
}

/** @type {(a: Point, b: Point, part: number) => Point} */
const along = (a, b, part) => ({ x: a.x + part * (b.x - a.x), y: a.y + part * (b.y - a.y) });

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/**
 * Each cable runs down the rack's side on a track of its own, and turns into its host.
 * @param {Rack} rack
 */
function wireRack({ leaf, hosts, x, y, height: rackHeight }) {
  const isAbove = y < leaf.y;
  const cables = hosts.flatMap((host) => {
    const links = host.links.filter((link) => otherEnd(link, host) === leaf);
    return links.map((link, i) => ({ host, link, height: host.y + ((i + 1) * host.height) / (links.length + 1) }));
  });
  for (const [i, { host, link, height }] of cables.entries()) {
    const track = host.x - 9 - ((i + 0.5) * (host.x - x - 9)) / cables.length;
    const reach = (track - centre(leaf).x) / (Math.abs(track - centre(leaf).x) + leaf.width);
    const socket = { x: centre(leaf).x + 0.5 * leaf.width * reach, y: isAbove ? leaf.y : leaf.y + leaf.height };
    setPath(link, leaf, [
      socket,
      { x: track, y: isAbove ? y + rackHeight : y - 3 },
      { x: track, y: height },
      { x: host.x, y: height },
    ]);
    link.markAt = { x: host.x - 8, y: height };
    link.style = "rack";
  }
}

/**
 * A host's cables to other switches than its own run down the rack's other side.
 * @param {Rack} rack
 */
function wireSpares({ leaf, hosts, x, y, width }) {
  for (const [i, host] of hosts.entries()) {
    const track = x + width + 3 + (11 * (i + 0.5)) / hosts.length;
    const height = centre(host).y;
    for (const link of host.links) {
      const far = otherEnd(link, host);
      if (far !== leaf && isSwitch(far)) {
        const socket = { x: centre(far).x, y: far.y + far.height };
        setPath(link, far, [socket, { x: track, y: y - 3 }, { x: track, y: height }, { x: x + width, y: height }]);
        link.markAt = { x: x + width + 6, y: height };
        link.style = "spare";
      }
    }
  }
}

/**
 * Joins the bottom of the upper node to the top of the lower one. Each node's cables are spread over its edge, in the
 * order that keeps them from crossing there.
 * @param {Node[]} nodes
 * @param {Link[]} links
 */
function wireUpright(nodes, links) {
  const wanted = new Set(links);
  for (const node of nodes) {
    const own = node.links.filter((link) => wanted.has(link));
    own.sort((a, b) => otherEnd(a, node).x - otherEnd(b, node).x);
    const leadsUp = (/** @type {Link} */ link) => otherEnd(link, node).y < node.y;
    for (const side of [own.filter(leadsUp), own.filter((link) => !leadsUp(link))]) {
      for (const [i, link] of side.entries()) {
        const x = node.x + ((i + 1) * node.width) / (side.length + 1);
        link.path[link.from === node ? 0 : 1] = { x, y: leadsUp(link) ? node.y : node.y + node.height };
      }
    }
  }
  for (const link of links) {
    const [start = link.from, end = link.to] = link.path;
    // The middle of a tree's cable is where most others cross it.
    link.markAt = along(start, end, start.y > end.y ? 0.32 : 0.68);
  }
}

/**
 * Joins nodes of one level: straight if they are neighbours, and else in an arc that passes those in between.
 * @param {Link[]} links
 * @param {Layout} layout
 */
function wireLevel(links, layout) {
  const ends = links.flatMap((link) => [link.from, link.to]);
  const stepX = smallestStep(ends.map((node) => node.x));
  const stepY = smallestStep(ends.map((node) => node.y));
  const pairOf = (/** @type {Link} */ link) => [link.from.name, link.to.name].sort().join(" ");
  for (const parallel of groupBy(links, pairOf)) {
    for (const [i, link] of parallel.entries()) {
      const [a = link.from, b = link.to] = [link.from, link.to].sort((m, n) => m.x - n.x || m.y - n.y);
      const offset = (i - (parallel.length - 1) / 2) * Math.min(9, 26 / parallel.length);
      const passesOthers = a.y === b.y ? b.x - a.x > 1.9 * stepX : a.x === b.x && b.y - a.y > 1.9 * stepY;
      const path = a === b ? loop(a, i) : arc(centre(a), centre(b), passesOthers, offset);
      setPath(link, a, path);
      link.markAt = path[Math.floor(path.length * (parallel.length > 1 ? (i + 2) / (parallel.length + 3) : 0.5))] ?? a;
      widen(layout.bounds, path);
    }
  }
}

/**
 * @param {Link[]} links
 * @param {(link: Link) => string} keyOf
 */
function groupBy(links, keyOf) {
  /** @type {Map<string, Link[]>} */
  const groups = new Map();
  for (const link of links) {
    groups.set(keyOf(link), [...(groups.get(keyOf(link)) ?? []), link]);
  }
  return groups.values();
}

/** @param {number[]} values */
function smallestStep(values) {
  const sorted = [...new Set(values)].sort((a, b) => a - b);
  return sorted.reduce((least, value, i) => Math.min(least, value - (sorted[i - 1] ?? -Infinity)), Infinity);
}

const curveSteps = 16;

/**
 * @param {Point} a
 * @param {Point} b
 * @param {boolean} bulges Upwards, or to the left.
 * @param {number} offset To the same side.
 */
function arc(a, b, bulges, offset) {
  const length = Math.hypot(b.x - a.x, b.y - a.y);
  const across = a.x === b.x ? { x: -1, y: 0 } : { x: (b.y - a.y) / length, y: (a.x - b.x) / length };
  const clearance = a.x === b.x ? 70 : 30;
  const bulge = bulges ? clearance + clamp(length / 60, 0, 200) : 0;
  return Array.from({ length: curveSteps + 1 }, (_, i) => {
    const part = bulges ? (1 - Math.cos((Math.PI * i) / curveSteps)) / 2 : i / curveSteps;
    const aside = offset + bulge * (1 - (2 * part - 1) ** 6);
    const { x, y } = along(a, b, part);
    return { x: x + aside * across.x, y: y + aside * across.y };
  });
}

/**
 * Returns the path of a cable between two ports of one node.
 * @param {Node} node
 * @param {number} number Among the node's loops.
 */
function loop(node, number) {
  const radius = 14 + 5 * number;
  return Array.from({ length: curveSteps + 1 }, (_, i) => {
    const angle = (Math.PI * i) / curveSteps;
    return { x: centre(node).x - radius * Math.cos(angle), y: node.y - 1.3 * radius * Math.sin(angle) };
  });
}

/**
 * @param {Box} box
 * @param {Point[]} points
 */
function widen(box, points) {
  for (const { x, y } of points) {
    box.width += Math.max(0, box.x - x);
    box.height += Math.max(0, box.y - y);
    box.x = Math.min(box.x, x);
    box.y = Math.min(box.y, y);
  }
}
