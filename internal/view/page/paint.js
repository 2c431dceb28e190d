// Draws the map. Nothing is animated, so a page costs the machine nothing between changes.

import { bitRate } from "./format.js";
import { centre, isSwitch } from "./graph.js";
import { paintMark } from "./marks.js";

/** @import { Camera } from "./camera.js" */
/** @import { Box, Flow, Graph, Link, Node, Point } from "./graph.js" */
/** @import { Layout } from "./layout.js" */
/** @import { Health } from "./types.js" */

/**
 * @typedef {object} Scene
 * @property {Graph} graph
 * @property {Layout} layout
 * @property {Node | undefined} chosenNode
 * @property {Link[]} chosenLinks
 * @property {Link[]} route
 */

/**
 * @typedef {"canvas" | "pod" | "ink" | "faint" | "cable" | "switch" | "switch-ink" | "host" | "rack" | "accent"
 *   | "traffic" | "route" | "down" | "degraded" | "erring" | "inactive"} Colour A variable of style.css.
 */

/** @type {Record<Health, { colour: Colour, dashes: number[] }>} */
const sickStyles = {
  off: { colour: "down", dashes: [7, 5] },
  down: { colour: "down", dashes: [7, 5] },
  inactive: { colour: "inactive", dashes: [2, 4] },
  degraded: { colour: "degraded", dashes: [2, 3] },
  erring: { colour: "erring", dashes: [9, 3, 2, 3] },
};

/** In pixels. */
const smallestText = 6.5;
/** The width to which a letter may be squeezed, over the size of its font. */
const narrowestLetter = 0.47;
/** With more busy links than this, their rates would hide them. */
const mostRates = 24;

/** @type {(flow: Flow) => number} */
const peak = (flow) => Math.max(flow.forward, flow.backward);

/** @type {(flow: Flow) => number} From 0 at 100 kb/s to 1 at 100 Gb/s. */
const intensity = (flow) => Math.min(Math.max((Math.log10(8 * peak(flow)) - 5) / 6, 0), 1);

export class Painter {
  #pen;
  #camera;
  #scene;
  #style;

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Camera} camera
   * @param {Scene} scene
   */
  constructor(pen, camera, scene) {
    this.#pen = pen;
    this.#camera = camera;
    this.#scene = scene;
    this.#style = getComputedStyle(pen.canvas);
  }

  paint() {
    this.#pen.fillStyle = this.#colour("canvas");
    this.#pen.fillRect(0, 0, this.#camera.width, this.#camera.height);
    this.#pen.textBaseline = "middle";
    this.#pen.textAlign = "center";
    this.#pen.lineJoin = "round";
    this.#paintPods();
    this.#paintCables();
    this.#paintRacks();
    this.#stroke(this.#scene.chosenLinks, "accent", this.#scene.chosenLinks.length > 1 ? 1.5 : 7, 0.55);
    this.#stroke(this.#scene.route, "route", 10, 0.55);
    this.#paintTraffic();
    this.#paintSickLinks();
    this.#paintNodes();
    this.#paintChosenNodes();
    this.#paintAdapterNames();
    this.#paintRates();
    this.#paintMarks();
  }

  /** @param {Colour} name */
  #colour(name) {
    return this.#style.getPropertyValue(`--${name}`);
  }

  /**
   * Starts a path with a box, which is never too small to see.
   * @param {Box} box
   * @param {number} [margin] In pixels.
   */
  #outline(box, margin = 0) {
    const { zoom } = this.#camera;
    const { x, y } = this.#camera.toScreen(centre(box));
    const width = box.width * zoom + 2 * margin;
    const height = Math.max(box.height * zoom, 3) + 2 * margin;
    this.#pen.beginPath();
    this.#pen.roundRect(x - width / 2, y - height / 2, width, height, Math.min(4 * zoom, 6) + margin);
  }

  /**
   * @param {Link[]} links
   * @param {Colour} colour
   * @param {number} width In pixels.
   * @param {number} opacity
   */
  #stroke(links, colour, width, opacity) {
    const pen = this.#pen;
    const { x, y, zoom } = this.#camera;
    pen.strokeStyle = this.#colour(colour);
    pen.lineWidth = width;
    pen.globalAlpha = opacity;
    for (const link of links.filter((l) => this.#mayBeSeen(l))) {
      pen.beginPath();
      for (const point of link.path) {
        pen.lineTo((point.x - x) * zoom, (point.y - y) * zoom);
      }
      pen.stroke();
    }
    pen.globalAlpha = 1;
  }

  /** @param {Link} link */
  #mayBeSeen({ from, to }) {
    const slack = 300; // for the nodes' sizes, and for arcs
    const x = Math.min(from.x, to.x) - slack;
    const y = Math.min(from.y, to.y) - slack;
    const width = Math.abs(from.x - to.x) + 2 * slack;
    return this.#camera.sees({ x, y, width, height: Math.abs(from.y - to.y) + 2 * slack });
  }

  /** Draws the pods, and the core's cables to them as trunks. */
  #paintPods() {
    const pen = this.#pen;
    const { pods, core } = this.#scene.layout;
    if (!core) {
      return;
    }
    pen.strokeStyle = this.#colour("rack");
    pen.lineWidth = Math.max(3, 60 * this.#camera.zoom);
    for (const pod of pods) {
      const corners = [
        { x: pod.trunkX, y: centre(core).y },
        { x: pod.trunkX, y: pod.y + 90 },
        { x: centre(pod).x, y: pod.y + 90 },
      ];
      pen.beginPath();
      for (const corner of corners.map(this.#camera.toScreen)) {
        pen.lineTo(corner.x, corner.y);
      }
      pen.stroke();
    }
    pen.fillStyle = this.#colour("pod");
    for (const box of [core, ...pods]) {
      this.#outline(box);
      pen.fill();
    }
  }

  /** The more cables cross, and the smaller they are, the fainter each one is. */
  #paintCables() {
    const { graph, layout } = this.#scene;
    const { zoom, foldsHosts } = this.#camera;
    const ofStyle = (/** @type {Link["style"]} */ style) =>
      graph.links.filter((link) => link.style === style && !graph.sickLinks.has(link));
    const plain = ofStyle("plain");
    const crossing = plain.length / Math.max(1, layout.pods.length);
    const width = Math.min(Math.max(1, 1.1 * zoom), 2);
    const opacity = Math.min(1, 0.04 + (14 * Math.sqrt(zoom) * Math.min(1, 6 * zoom)) / Math.sqrt(crossing) / 2);
    this.#stroke(plain, "cable", width, layout.isMesh ? Math.max(opacity, 0.8) : opacity);
    this.#stroke(ofStyle("faint"), "cable", 1, 0.22);
    if (!foldsHosts) {
      const spare = ofStyle("spare");
      this.#stroke(spare, "cable", 1, Math.min(0.6, 3 / Math.sqrt(spare.length)));
      this.#stroke(ofStyle("rack"), "cable", Math.min(1, 0.8 * zoom), 1);
    }
  }

  /** Draws the racks into which far hosts are folded. */
  #paintRacks() {
    if (!this.#camera.foldsHosts) {
      return;
    }
    const pen = this.#pen;
    const seen = this.#scene.layout.racks.filter((rack) => this.#camera.sees(rack));
    pen.fillStyle = this.#colour("rack");
    pen.strokeStyle = this.#colour("cable");
    pen.lineWidth = 1;
    for (const rack of seen) {
      const top = this.#camera.toScreen({ x: centre(rack).x, y: rack.y });
      const leaf = this.#camera.toScreen(centre(rack.leaf));
      pen.beginPath();
      pen.lineTo(leaf.x, leaf.y);
      pen.lineTo(top.x, top.y);
      pen.stroke();
      this.#outline({ ...rack, x: rack.x + 10, width: rack.width - 20 });
      pen.fill();
    }
    const size = Math.min(12, 62 * this.#camera.zoom);
    this.#label(seen, (rack) => String(rack.hosts.length), size, "faint");
  }

  #paintTraffic() {
    const { flows } = this.#scene.graph;
    // A subnet manager's sweep puts a trickle on thousands of links, which must not hide the map.
    const faintest = Math.min(0.45, 30 / flows.size);
    for (const [link, flow] of flows) {
      const share = intensity(flow);
      const width = 1 + 4 * share * Math.min(1, 0.35 + this.#camera.zoom);
      this.#stroke([link], "traffic", width, faintest + (1 - faintest) * share ** 2);
    }
  }

  #paintSickLinks() {
    const { graph } = this.#scene;
    const isWidespread = graph.isSickAllOver;
    for (const [link, health] of graph.sickLinks) {
      const { colour, dashes } = sickStyles[health];
      const isFaint = isWidespread || (link.style !== "rack" && graph.hasEndOff(link));
      this.#pen.setLineDash(isWidespread ? [] : dashes);
      this.#stroke([link], colour, isFaint ? 1 : 2.2, isFaint ? Math.min(0.25 + this.#camera.zoom / 3, 1) : 1);
    }
    this.#pen.setLineDash([]);
  }

  #paintNodes() {
    const pen = this.#pen;
    const { graph } = this.#scene;
    const { zoom, foldsHosts } = this.#camera;
    const seen = graph.nodes.filter((node) => !(node.inRack && foldsHosts) && this.#camera.sees(node));
    const isSolid = (/** @type {Node} */ node) => isSwitch(node) && graph.sickNodes.get(node) !== "off";
    const solid = seen.filter(isSolid);
    const hollow = seen.filter((node) => !isSolid(node));
    pen.fillStyle = this.#colour("switch");
    for (const node of solid) {
      this.#outline(node);
      pen.fill();
    }
    pen.fillStyle = this.#colour("host");
    pen.lineWidth = 1;
    const cable = this.#colour("cable");
    for (const node of hollow) {
      const isOff = graph.sickNodes.get(node) === "off";
      pen.strokeStyle = isOff ? this.#colour("down") : cable;
      pen.setLineDash(isOff ? [4, 3] : []);
      this.#outline(node);
      pen.fill();
      pen.stroke();
    }
    pen.setLineDash([]);
    // Names shrink less than their boxes, for as long as they fit.
    this.#label(solid, (node) => node.name, Math.max(13 * zoom, Math.min(10, 26 * zoom)), "switch-ink");
    this.#label(hollow, (node) => node.name, Math.max(12 * zoom, Math.min(9, 15.5 * zoom)), "ink");
  }

  /**
   * Writes in boxes, unless that would be too small to read.
   * @template {Box} T
   * @param {T[]} boxes
   * @param {(box: T) => string} textOf
   * @param {number} size In pixels.
   * @param {Colour} colour
   */
  #label(boxes, textOf, size, colour) {
    if (size < smallestText) {
      return;
    }
    this.#pen.font = `${size}px system-ui, sans-serif`;
    this.#pen.fillStyle = this.#colour(colour);
    for (const box of boxes) {
      const { x, y } = this.#camera.toScreen(centre(box));
      const room = (box.width - 8) * this.#camera.zoom;
      this.#pen.fillText(shorten(textOf(box), room / size / narrowestLetter), x, y + 0.5, room);
    }
  }

  #paintChosenNodes() {
    const { chosenNode, route } = this.#scene;
    this.#pen.lineWidth = 2.5;
    this.#pen.strokeStyle = this.#colour("route");
    for (const node of new Set(route.flatMap((link) => [link.from, link.to]))) {
      this.#outline(node, 2);
      this.#pen.stroke();
    }
    if (chosenNode) {
      this.#pen.strokeStyle = this.#colour("accent");
      this.#outline(chosenNode, 3);
      this.#pen.stroke();
    }
  }

  /** Names the adapters of the hosts that stand alone, where their cables end. */
  #paintAdapterNames() {
    const pen = this.#pen;
    if (this.#camera.zoom < 1) {
      return;
    }
    pen.font = "11px system-ui, sans-serif";
    pen.lineWidth = 4;
    pen.strokeStyle = this.#colour("canvas");
    pen.fillStyle = this.#colour("faint");
    for (const { from, fromPlace, path } of this.#scene.graph.links) {
      const [end] = path;
      const name = fromPlace.slice(from.name.length + 1).replace(/\/1$/, "");
      const room = (from.width * this.#camera.zoom) / (from.links.length + 1) - 4;
      if (end && from.kind === "host" && !from.inRack && path.length === 2 && pen.measureText(name).width < room) {
        const { x, y } = this.#camera.toScreen(end);
        pen.strokeText(name, x, y - 9);
        pen.fillText(name, x, y - 9);
      }
    }
  }

  /** Writes the rate and the direction beside each busy link. */
  #paintRates() {
    const pen = this.#pen;
    const busy = [...this.#scene.graph.flows].filter(([link, flow]) => intensity(flow) > 0 && this.#mayBeSeen(link));
    if (busy.length > mostRates || this.#camera.foldsHosts) {
      return;
    }
    busy.sort(([, a], [, b]) => peak(b) - peak(a));
    pen.font = "600 11px system-ui, sans-serif";
    /** @type {Point[]} */
    const taken = [];
    for (const [link, flow] of busy.filter(([l]) => l.style !== "rack")) {
      const [start = link.from, end = link.to] = link.path.length === 2 ? link.path : [link.markAt, link.markAt];
      const at = this.#camera.toScreen({ x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 });
      if (taken.some((other) => Math.abs(other.x - at.x) < 84 && Math.abs(other.y - at.y) < 19)) {
        continue;
      }
      taken.push(at);
      const [sender, receiver] = flow.forward > flow.backward ? [link.from, link.to] : [link.to, link.from];
      const text = `${arrow(sender, receiver)} ${bitRate(peak(flow))}`;
      const width = pen.measureText(text).width + 10;
      pen.beginPath();
      pen.roundRect(at.x - width / 2, at.y - 9, width, 18, 9);
      pen.fillStyle = this.#colour("traffic");
      pen.fill();
      pen.fillStyle = this.#colour("canvas");
      pen.fillText(text, at.x, at.y + 0.5);
    }
  }

  /** Draws a sign on each sick link and node, the worst one where they would pile up. */
  #paintMarks() {
    const { sickLinks, sickNodes } = this.#scene.graph;
    const spacing = this.#scene.graph.isSickAllOver ? 60 : 13;
    /** @type {Map<string, { at: Point, health: Health }>} */
    const marks = new Map();
    /** @type {(point: Point, health: Health) => void} */
    const add = (point, health) => {
      const at = this.#camera.toScreen(point);
      if (this.#camera.sees({ ...point, width: 0, height: 0 })) {
        marks.set(`${Math.round(at.x / spacing)} ${Math.round(at.y / spacing)}`, { at, health });
      }
    };
    for (const [link, health] of sickLinks) {
      // The sign of a node that is off stands for those of its links.
      if (!this.#scene.graph.hasEndOff(link)) {
        add(link.markAt, health);
      }
    }
    for (const [node, health] of sickNodes) {
      add({ x: node.x + node.width, y: node.inRack ? centre(node).y : node.y }, health);
    }
    for (const { at, health } of marks.values()) {
      paintMark(this.#pen, at, health, this.#colour(sickStyles[health].colour), this.#colour("canvas"));
    }
  }
}

/**
 * Cuts the middle out of a long name, since names mostly differ at their ends.
 * @param {string} name
 * @param {number} letters
 */
function shorten(name, letters) {
  const kept = Math.floor(letters) - 1;
  const head = Math.floor(kept / 3);
  return name.length <= letters ? name : `${name.slice(0, head)}…${name.slice(name.length - kept + head)}`;
}

/** @type {(from: Point, to: Point) => string} */
function arrow(from, to) {
  if (from.y === to.y) {
    return from.x < to.x ? "→" : "←";
  }
  return from.y < to.y ? "↓" : "↑";
}
