// The nodes and links that the map draws, and what the server has last said of them.

/** @import { FabricMap, Health, PlaceKind, Traffic, Trouble } from "./types.js" */

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number }} Box */

/**
 * @typedef {object} NodeFacts
 * @property {string} name
 * @property {PlaceKind} kind
 * @property {number} level
 * @property {Link[]} links
 * @property {number} plane A switch's, in a torus of three dimensions.
 * @property {boolean} inRack Whether it is folded into a rack when far away.
 * @typedef {NodeFacts & Box} Node
 */

/**
 * @typedef {object} Link
 * @property {Node} from
 * @property {Node} to
 * @property {string} fromPlace
 * @property {string} toPlace
 * @property {Point[]} path From one to the other.
 * @property {Point} markAt
 * @property {"plain" | "rack" | "spare" | "faint" | "bundled"} style A host's cables to its own leaf (rack) and to
 *   others (spare) fold with it. Those between planes are faint. The bundled ones, to a large tree's core, are drawn
 *   only if there is something to say of them.
 */

/** @typedef {{ forward: number, backward: number }} Flow In bytes a second. */

/** @type {Health[]} */
const worstFirst = ["off", "down", "inactive", "degraded", "erring"];

/** @type {(a: Health, b: Health) => number} */
export const bySeverity = (a, b) => worstFirst.indexOf(a) - worstFirst.indexOf(b);

/** @type {(link: Link, node: Node) => Node} */
export const otherEnd = (link, node) => (link.from === node ? link.to : link.from);

/** @type {(node: Node) => boolean} */
export const isSwitch = (node) => node.kind === "switch";

/** @type {(node: Node) => Node[]} One for each cable. */
export const switchesNextTo = (node) => node.links.map((link) => otherEnd(link, node)).filter(isSwitch);

export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @type {(box: Box) => Point} */
export const centre = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

/** @type {(bytesPerSecond: number) => number} To two digits in bits. */
const rounded = (bytesPerSecond) => Number((8 * bytesPerSecond).toPrecision(2)) / 8;

export class Graph {
  /** @type {Node[]} */
  nodes = [];
  /** @type {Link[]} */
  links = [];
  /** @type {Map<Link, Health>} */
  sickLinks = new Map();
  /** @type {Map<Node, Health>} Those that are off, or whose trouble is at a port without a cable. */
  sickNodes = new Map();
  /** @type {Map<Link, Flow>} */
  flows = new Map();
  /** @type {Map<string, Node>} */
  #byName = new Map();
  /** @type {Map<string, Link>} */
  #byPlace = new Map();

  /** @param {FabricMap} map */
  constructor(map) {
    for (const { name, kind, level } of map.nodes) {
      const node = { name, kind, level, plane: 0, links: [], inRack: false, x: 0, y: 0, width: 0, height: 0 };
      this.nodes.push(node);
      this.#byName.set(name, node);
    }
    for (const [fromPlace, toPlace] of map.links) {
      const from = this.nodeAt(fromPlace);
      const to = this.nodeAt(toPlace);
      if (from && to) {
        this.#add({ from, to, fromPlace, toPlace, path: [], markAt: from, style: "plain" });
      }
    }
  }

  /** @param {Link} link */
  #add(link) {
    this.links.push(link);
    link.from.links.push(link);
    if (link.to !== link.from) {
      link.to.links.push(link);
    }
    this.#byPlace.set(link.fromPlace, link);
    this.#byPlace.set(link.toPlace, link);
  }

  /** @param {string} place */
  nodeAt(place) {
    const slash = place.indexOf("/");
    return this.#byName.get(slash < 0 ? place : place.slice(0, slash));
  }

  /** @param {string} place A port's. */
  linkAt(place) {
    return this.#byPlace.get(place);
  }

  /** @param {string} place A node's, an adapter's or a port's. */
  linksAt(place) {
    const isThere = (/** @type {string} */ end) => `${end}/`.startsWith(`${place}/`);
    return this.nodeAt(place)?.links.filter((link) => isThere(link.fromPlace) || isThere(link.toPlace)) ?? [];
  }

  /** Whether so many links are sick that each would only hide the others. */
  get isSickAllOver() {
    return this.sickLinks.size > Math.min(500, Math.max(40, this.links.length / 3));
  }

  /** @param {Link} link */
  hasEndOff(link) {
    return this.sickNodes.get(link.from) === "off" || this.sickNodes.get(link.to) === "off";
  }

  /** @param {Trouble[]} troubles */
  setTroubles(troubles) {
    this.sickLinks.clear();
    this.sickNodes.clear();
    const off = new Set(troubles.filter((t) => t.health === "off").map((t) => t.place));
    const mildestFirst = troubles.toSorted((a, b) => bySeverity(b.health, a.health));
    for (const { place, health } of mildestFirst) {
      const link = this.linkAt(place);
      const node = this.nodeAt(place);
      if (link) {
        this.sickLinks.set(link, health);
      }
      const isAllOff = health === "off" && node?.links.every((l) => off.has(l.fromPlace) || off.has(l.toPlace));
      if (node && (!link || isAllOff)) {
        this.sickNodes.set(node, health);
      }
    }
  }

  /**
   * Takes each link's flow to two digits, and reports whether any looks different now.
   * @param {Traffic} traffic
   */
  setTraffic(traffic) {
    const before = this.flows;
    this.flows = new Map();
    for (const port of traffic.ports) {
      const link = this.linkAt(port.place);
      if (link) {
        const flow = this.flows.get(link) ?? { forward: 0, backward: 0 };
        flow[link.fromPlace === port.place ? "forward" : "backward"] = rounded(port.sent_bytes / traffic.seconds);
        this.flows.set(link, flow);
      }
    }
    /** @type {(entry: [Link, Flow]) => boolean} */
    const differs = ([link, flow]) =>
      flow.forward !== before.get(link)?.forward || flow.backward !== before.get(link)?.backward;
    return before.size !== this.flows.size || [...this.flows].some(differs);
  }
}
