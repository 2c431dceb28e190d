// Places the nodes. A tree has its switches by level, and a mesh such as a torus has them on a grid. Hosts hang
// beneath a switch. Sizes are in pixels at a zoom of 1.

import { byName, isSwitch, switchesNextTo } from "./graph.js";
import { findGrid } from "./grid.js";
import { wire } from "./wiring.js";

/** @import { Box, Graph, Node } from "./graph.js" */

/**
 * @typedef {Box & { leaf: Node, hosts: Node[] }} Rack A column of hosts, with their cables at its left.
 * @typedef {Box & { trunkX: number }} Pod A part of a large tree, whose cables to the core are drawn as one trunk.
 *
 * @typedef {object} Layout
 * @property {boolean} isMesh
 * @property {Box} bounds
 * @property {Rack[]} racks
 * @property {Pod[]} pods
 * @property {Box | undefined} core
 */

/** @typedef {Map<Node, Node[]>} Homes The hosts that hang beneath each switch. */

const switchSize = { width: 112, height: 32 };
const looseHostSize = { width: 112, height: 30 };
const rackedHostSize = { width: 104, height: 17 };
const rackPitch = 21;
const rackWidth = 132;
const gap = 18;
const rackDrop = 34;
/** The width of a window's map over its height. */
const aspect = 1.65;
/** So many hosts have room side by side. */
const mostLooseHosts = 10;
/** A wider tree is cut into pods, if it has any. */
const widestTree = 9000;

/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/** @type {(values: number[]) => number} */
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

/**
 * @param {Box[]} boxes
 * @param {number} margin
 * @returns {Box}
 */
export function boundsOf(boxes, margin) {
  const x = boxes.reduce((least, b) => Math.min(least, b.x), boxes[0]?.x ?? 0) - margin;
  const y = boxes.reduce((least, b) => Math.min(least, b.y), boxes[0]?.y ?? 0) - margin;
  const width = largest(boxes.map((b) => b.x + b.width - x)) + margin;
  const height = largest(boxes.map((b) => b.y + b.height - y)) + margin;
  return { x, y, width, height };
}

/**
 * @param {Graph} graph
 * @returns {Layout}
 */
export function layOut(graph) {
  const switches = graph.nodes.filter(isSwitch);
  const hosts = graph.nodes.filter((node) => !isSwitch(node));
  const placer = new Placer(findHomes(hosts));
  const isMesh = hasNoLevels(graph);
  if (isMesh) {
    placer.placeMesh(switches);
  } else {
    placer.placeTree(switches);
  }
  const placed = graph.nodes.filter((node) => node.width > 0);
  const homeless = hosts.filter((host) => switchesNextTo(host).length === 0);
  placer.placeHomeless(homeless, boundsOf(placed, 0));
  const { racks, pods, core } = placer;
  const bounds = boundsOf([...graph.nodes, ...racks, ...pods, ...(core ? [core] : [])], 0);
  const layout = { isMesh, racks, pods, core, bounds };
  wire(graph, layout);
  return layout;
}

/**
 * Hosts with cables to several switches are shared out among those, in runs of their names.
 * @param {Node[]} hosts
 */
function findHomes(hosts) {
  const leavesOf = new Map(hosts.map((host) => [host, [...new Set(switchesNextTo(host))]]));
  /** @type {Map<Node, number>} How many more hosts each switch should get. */
  const room = new Map();
  for (const leaves of leavesOf.values()) {
    for (const leaf of leaves) {
      room.set(leaf, (room.get(leaf) ?? 0) + 1 / leaves.length);
    }
  }
  /** @type {Homes} */
  const homes = new Map();
  for (const host of hosts.toSorted((a, b) => byName(a.name, b.name))) {
    const leaves = leavesOf.get(host) ?? [];
    const home = leaves.find((leaf) => (room.get(leaf) ?? 0) >= 0.5) ?? leaves.at(-1);
    if (home) {
      homes.set(home, [...(homes.get(home) ?? []), host]);
      room.set(home, (room.get(home) ?? 0) - 1);
    }
  }
  return homes;
}

/** @param {Graph} graph */
function hasNoLevels(graph) {
  const between = graph.links.filter(({ from, to }) => isSwitch(from) && isSwitch(to) && from !== to);
  const level = between.filter(({ from, to }) => from.level === to.level);
  return graph.nodes.filter(isSwitch).length > 3 && 2 * level.length > between.length;
}

/**
 * Returns the groups of switches that are joined without passing any other.
 * @param {Node[]} switches
 */
function components(switches) {
  const left = new Set(switches);
  const groups = [];
  for (const first of left) {
    const group = [first];
    left.delete(first);
    for (const member of group) {
      group.push(...switchesNextTo(member).filter((next) => left.delete(next)));
    }
    groups.push(group);
  }
  return groups;
}

/**
 * Returns the number of columns, at least 2, in which equal cells fill a window best.
 * @param {number} cells
 * @param {number} shape A cell's width over its height.
 */
function bestColumns(cells, shape) {
  /** @param {number} columns */
  function cost(columns) {
    const rows = Math.ceil(cells / columns);
    const empty = rows * columns - cells;
    return Math.max((columns * shape) / aspect, rows + 1) * (1 + empty / cells);
  }
  let best = 2;
  for (let columns = 3; columns <= cells; columns++) {
    best = cost(columns) < cost(best) ? columns : best;
  }
  return best;
}

class Placer {
  /** @type {Rack[]} */
  racks = [];
  /** @type {Pod[]} */
  pods = [];
  /** @type {Box | undefined} */
  core;
  #homes;

  /** @param {Homes} homes */
  constructor(homes) {
    this.#homes = homes;
  }

  /** @param {Node} leaf */
  #hostsOf(leaf) {
    return this.#homes.get(leaf) ?? [];
  }

  /**
   * Puts a switch's hosts in racks, and returns the width that those take.
   * @param {Node} leaf
   * @param {number} x
   * @param {number} y
   * @param {number} idealRows
   */
  #fillRacks(leaf, x, y, idealRows) {
    const all = this.#hostsOf(leaf);
    const rows = Math.ceil(all.length / Math.max(1, Math.round(all.length / idealRows)));
    let width = 0;
    for (let first = 0; first < all.length; first += rows) {
      const hosts = all.slice(first, first + rows);
      for (const [row, host] of hosts.entries()) {
        const place = { x: x + width + rackWidth - rackedHostSize.width, y: y + row * rackPitch };
        Object.assign(host, rackedHostSize, place, { inRack: true });
      }
      this.racks.push({ leaf, hosts, x: x + width, y, width: rackWidth, height: hosts.length * rackPitch });
      width += rackWidth + gap;
    }
    return width;
  }

  /**
   * Puts a switch's hosts side by side, and returns the width that they take.
   * @param {Node} leaf
   * @param {number} x
   * @param {number} y
   */
  #spreadHosts(leaf, x, y) {
    const pitch = looseHostSize.width + gap;
    const hosts = this.#hostsOf(leaf);
    for (const [i, host] of hosts.entries()) {
      Object.assign(host, looseHostSize, { x: x + i * pitch, y });
    }
    return hosts.length * pitch;
  }

  /** @param {Node[]} switches */
  placeMesh(switches) {
    const { order, columns, rows } = findGrid(switches);
    const planesAcross = Math.ceil(Math.sqrt(order.length / (columns * rows)));
    const most = largest(switches.map((s) => this.#hostsOf(s).length));
    const rackColumns = Math.max(1, Math.round(Math.sqrt(most / 8)));
    const rackRows = Math.ceil(most / rackColumns);
    const pitchX = switchSize.width + rackColumns * (rackWidth + gap) - 20;
    const pitchY = switchSize.height + rackDrop + rackRows * rackPitch + 56;
    for (const [i, node] of order.entries()) {
      const plane = Math.floor(i / (columns * rows));
      const column = (i % columns) + (plane % planesAcross) * (columns + 0.6);
      const row = (Math.floor(i / columns) % rows) + Math.floor(plane / planesAcross) * (rows + 0.8);
      Object.assign(node, switchSize, { plane, x: column * pitchX, y: row * pitchY });
      // The racks stand aside from the cables that lead down.
      this.#fillRacks(node, node.x + 0.6 * node.width, node.y + node.height + 0.6 * rackDrop, rackRows);
    }
  }

  /** @param {Node[]} switches */
  placeTree(switches) {
    const top = largest(switches.map((s) => s.level));
    const pods = components(switches.filter((s) => s.level < top));
    const leaves = switches.filter((s) => s.level === 0);
    if (top < 2 || pods.length < 2 || leaves.length * (rackWidth + gap) < widestTree) {
      const order = top < 2 ? components(switches) : [...pods, switches.filter((s) => s.level === top)];
      this.#placeLevels(order, 0.42);
      return;
    }
    this.#placePods(pods);
    this.#placeCore(switches.filter((s) => s.level === top));
  }

  /**
   * Places switches by level, with their hosts, and returns all that it has placed.
   * @param {Node[][]} groups Each stays together.
   * @param {number} steepness The height of all the levels over their width.
   * @returns {Box[]}
   */
  #placeLevels(groups, steepness) {
    const switches = groups.flatMap((group) => group.toSorted((a, b) => byName(a.name, b.name)));
    const hosts = switches.flatMap((s) => this.#hostsOf(s));
    const areLoose = hosts.length <= mostLooseHosts;
    const idealRows = Math.min(40, Math.max(4, Math.sqrt(2.2 * hosts.length)));
    const firstRack = this.racks.length;
    let width = 0;
    for (const leaf of switches.filter((s) => s.level === 0)) {
      const below =
        switchSize.height + (areLoose ? 3 : Math.max(1, this.#hostsOf(leaf).length / idealRows / 1.5)) * rackDrop;
      const taken = areLoose ? this.#spreadHosts(leaf, width, below) : this.#fillRacks(leaf, width, below, idealRows);
      const room = Math.max(taken, switchSize.width + gap);
      Object.assign(leaf, switchSize, { x: width + (room - gap - switchSize.width) / 2, y: 0 });
      width += room;
    }
    const top = largest(switches.map((s) => s.level));
    const rise = Math.max(130, (steepness * width) / (top + 0.7));
    for (let level = 1; level <= top; level++) {
      const row = switches.filter((s) => s.level === level);
      placeAbove(row, width - gap, -level * rise);
      this.#hangOwnHosts(row, level === top ? "above" : "beneath");
    }
    return [...switches, ...hosts, ...this.racks.slice(firstRack)];
  }

  /**
   * A switch above the leaves may have a few hosts, such as SHARP's aggregation node. They stay next to it.
   * @param {Node[]} switches
   * @param {"above" | "beneath"} side
   */
  #hangOwnHosts(switches, side) {
    for (const node of switches) {
      const rows = this.#hostsOf(node).length;
      const y = side === "above" ? node.y - 14 - rows * rackPitch : node.y + node.height + 14;
      this.#fillRacks(node, node.x + node.width - rackWidth, y, rows);
    }
  }

  /** @param {Node[][]} groups */
  #placePods(groups) {
    const margin = 70;
    const gutter = 170;
    const pods = groups.map((group) => {
      const members = this.#placeLevels([group], 0.38);
      return { members, box: boundsOf(members, margin) };
    });
    const pitchX = largest(pods.map(({ box }) => box.width)) + gutter;
    const pitchY = largest(pods.map(({ box }) => box.height)) + gutter;
    const columns = bestColumns(pods.length, pitchX / pitchY);
    for (const [i, { members, box }] of pods.entries()) {
      const column = i % columns;
      const cell = { x: column * pitchX, y: Math.floor(i / columns) * pitchY };
      for (const member of members) {
        member.x += cell.x + (pitchX - gutter - box.width) / 2 - box.x;
        member.y += cell.y - box.y;
      }
      // Two columns share the trunk between them.
      const isLeftOfTrunk = column % 2 === 0 && column < columns - 1;
      const trunkX = (isLeftOfTrunk ? cell.x + pitchX : cell.x) - gutter / 2;
      this.pods.push({ ...cell, width: pitchX - gutter, height: pitchY - gutter, trunkX });
    }
  }

  /** @param {Node[]} switches */
  #placeCore(switches) {
    const { width } = boundsOf(this.pods, 0);
    const margin = 70;
    const room = width - 2 * margin;
    const rows = Math.ceil((switches.length * (switchSize.width + 2 * gap)) / room);
    const columns = Math.ceil(switches.length / rows);
    for (const [i, node] of switches.toSorted((a, b) => byName(a.name, b.name)).entries()) {
      const x = margin + (((i % columns) + 0.5) * room) / columns - switchSize.width / 2;
      Object.assign(node, switchSize, { x, y: -280 - (rows - 1 - Math.floor(i / columns)) * 90 });
    }
    this.#hangOwnHosts(switches, "beneath");
    this.core = { ...boundsOf(switches, margin), x: 0, width };
  }

  /**
   * Places the hosts that no switch has, beneath all the rest.
   * @param {Node[]} hosts
   * @param {Box} rest
   */
  placeHomeless(hosts, rest) {
    const pitch = looseHostSize.width + 5 * gap;
    const columns = Math.ceil(Math.max(rest.width / pitch, Math.sqrt(hosts.length), 2));
    for (const [i, host] of hosts.entries()) {
      const y = rest.y + rest.height + 70 * (1 + Math.floor(i / columns));
      Object.assign(host, looseHostSize, { x: rest.x + (i % columns) * pitch, y });
    }
  }
}

/**
 * Spreads a level's switches evenly, in the order of the switches below them.
 * @param {Node[]} row
 * @param {number} width
 * @param {number} y
 */
function placeAbove(row, width, y) {
  /** @param {Node} node */
  function pull(node) {
    const below = switchesNextTo(node).filter((next) => next.level < node.level);
    // Rounding keeps the names' order among switches that differ only by a missing cable.
    return Math.round((4 * sum(below.map((next) => next.x))) / Math.max(1, below.length) / width + 0.25);
  }
  const pitch = Math.max(width / row.length, switchSize.width + gap);
  const first = (width - (row.length - 1) * pitch - switchSize.width) / 2;
  const pulled = row.map((node) => ({ node, pull: pull(node) })).sort((a, b) => a.pull - b.pull);
  for (const [i, { node }] of pulled.entries()) {
    Object.assign(node, switchSize, { x: first + i * pitch, y });
  }
}
