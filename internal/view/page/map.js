// The map: what it shows, and how the pointer and the keyboard move it.

import { Camera } from "./camera.js";
import { byId } from "./dom.js";
import { bitRate, counted } from "./format.js";
import { Graph } from "./graph.js";
import { boundsOf, layOut } from "./layout.js";
import { Painter } from "./paint.js";
import { distance, pick } from "./pick.js";
import { select, selection } from "./selection.js";

/** @import { Point } from "./graph.js" */
/** @import { Scene } from "./paint.js" */
/** @import { Target } from "./pick.js" */
/** @import { FabricMap, Traffic, Trouble } from "./types.js" */

const zoomStep = 1.5;
const panStep = 80;
/** A pointer that moves fewer pixels than this has clicked. */
const clickSlack = 4;

export class MapView {
  #canvas = byId("map", HTMLCanvasElement);
  #tip = byId("tip", HTMLElement);
  #camera = new Camera();
  /** @type {Scene} */
  #scene;
  /** @type {Trouble[]} */
  #troubles = [];
  /** Whether the map follows the window's size and the fabric's, as it does until it is moved. */
  #isFitted = true;
  #isPaintDue = false;
  /** @type {Map<number, Point>} Those that are down, by id. */
  #pointers = new Map();
  #dragged = 0;
  /** The place that was last chosen on the map itself, which need not move to show it. */
  #clicked = "";

  constructor() {
    const graph = new Graph({ nodes: [], links: [] });
    this.#scene = { graph, layout: layOut(graph), chosenNode: undefined, chosenLinks: [], route: [] };
    const canvas = this.#canvas;
    new ResizeObserver(() => this.#resize()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#repaint());
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => this.#showTip(undefined, this.#camera.middle));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("dblclick", (event) => this.#zoom(zoomStep ** 2, pixelOf(event)));
    canvas.addEventListener("keydown", (event) => this.#key(event));
    byId("zoom-in", HTMLElement).addEventListener("click", () => this.#zoom(zoomStep));
    byId("zoom-out", HTMLElement).addEventListener("click", () => this.#zoom(1 / zoomStep));
    byId("zoom-fit", HTMLElement).addEventListener("click", () => this.#fit());
  }

  get graph() {
    return this.#scene.graph;
  }

  /** @param {string} place A port's. */
  troubleAt(place) {
    return this.#troubles.find((trouble) => trouble.place === place);
  }

  /** @param {FabricMap} map */
  setMap(map) {
    const graph = new Graph(map);
    graph.setTroubles(this.#troubles);
    this.#scene = { graph, layout: layOut(graph), chosenNode: undefined, chosenLinks: [], route: [] };
    this.#resize();
  }

  /** @param {Trouble[]} troubles */
  setTroubles(troubles) {
    this.#troubles = troubles;
    this.graph.setTroubles(troubles);
    this.#repaint();
  }

  /** @param {Traffic} traffic */
  setTraffic(traffic) {
    if (this.graph.setTraffic(traffic)) {
      this.#repaint();
    }
  }

  /**
   * @param {string} place
   * @param {string[]} route The ports that it leaves by.
   */
  light(place, route) {
    const scene = this.#scene;
    const before = [scene.chosenNode, ...scene.chosenLinks, "and", ...scene.route];
    scene.chosenNode = this.graph.nodeAt(place);
    scene.route = route.flatMap((port) => this.graph.linkAt(port) ?? []);
    scene.chosenLinks = route.length > 0 ? [] : this.graph.linksAt(place);
    const now = [scene.chosenNode, ...scene.chosenLinks, "and", ...scene.route];
    if (now.length !== before.length || now.some((part, i) => part !== before[i])) {
      this.#repaint();
    }
  }

  /** Moves the map to what is lit, unless that can be seen well already. */
  reveal() {
    const { chosenNode, chosenLinks, route } = this.#scene;
    const wasClicked = this.#clicked === selection().place && route.length === 0;
    this.#clicked = "";
    if (!chosenNode || wasClicked) {
      return;
    }
    const links = chosenLinks.length === 1 ? chosenLinks.filter((link) => link.style !== "bundled") : route;
    const box = boundsOf([chosenNode, ...links.flatMap((link) => [link.from, link.to])], 0);
    if (!this.#camera.seesAllOf(box) || this.#camera.foldsHosts) {
      this.#camera.show(boundsOf([box], 60), Math.max(this.#camera.zoom, 0.9));
      this.#moved();
    }
  }

  #resize() {
    this.#camera.width = this.#canvas.clientWidth;
    this.#camera.height = this.#canvas.clientHeight;
    if (this.#isFitted) {
      this.#camera.fit(this.#scene.layout.bounds);
    }
    this.#repaint();
  }

  #fit() {
    this.#isFitted = true;
    this.#resize();
  }

  #moved() {
    this.#isFitted = false;
    this.#tip.hidden = true;
    this.#repaint();
  }

  /**
   * @param {number} factor
   * @param {Point} pivot
   */
  #zoom(factor, pivot = this.#camera.middle) {
    this.#camera.zoomBy(factor, pivot);
    this.#moved();
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  #pan(right, down) {
    this.#camera.pan(right, down);
    this.#moved();
  }

  #repaint() {
    if (!this.#isPaintDue) {
      this.#isPaintDue = true;
      requestAnimationFrame(() => this.#paint());
    }
  }

  #paint() {
    this.#isPaintDue = false;
    const canvas = this.#canvas;
    const width = Math.round(this.#camera.width * devicePixelRatio);
    const height = Math.round(this.#camera.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) {
      canvas.width = width;
      canvas.height = height;
    }
    const pen = canvas.getContext("2d");
    if (pen) {
      pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
      new Painter(pen, this.#camera, this.#scene).paint();
    }
    canvas.textContent = this.#describe();
  }

  /** Returns what has been drawn, for those who cannot see it. */
  #describe() {
    const { graph, layout, route } = this.#scene;
    const parts = [
      counted(graph.links.length, "link"),
      `${graph.sickLinks.size} with problems`,
      `${graph.flows.size} with traffic`,
      `${route.length} on the route`,
    ];
    if (this.#camera.foldsHosts && layout.racks.length > 0) {
      parts.push("hosts folded");
    }
    return parts.join(", ");
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button === 0) {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#dragged = this.#pointers.size === 0 ? 0 : Infinity;
      this.#pointers.set(event.pointerId, pixelOf(event));
    }
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const now = pixelOf(event);
    const before = this.#pointers.get(event.pointerId);
    if (!before) {
      this.#showTip(pick(this.#scene, this.#camera, now), now);
      return;
    }
    this.#pointers.set(event.pointerId, now);
    this.#dragged += distance(before, now);
    const otherFinger = [...this.#pointers.values()].find((pixel) => pixel !== now);
    if (otherFinger) {
      this.#zoom(Math.max(1, distance(now, otherFinger)) / Math.max(1, distance(before, otherFinger)), otherFinger);
    } else if (this.#dragged >= clickSlack) {
      this.#pan(before.x - now.x, before.y - now.y);
    }
  }

  /** @param {PointerEvent} event */
  #release(event) {
    if (!this.#pointers.delete(event.pointerId) || this.#dragged >= clickSlack) {
      return;
    }
    const place = pick(this.#scene, this.#camera, pixelOf(event))?.place ?? "";
    const chosen = selection().place;
    if (event.shiftKey && chosen && place) {
      select({ place: chosen, from: chosen, to: place });
    } else {
      this.#clicked = place;
      select({ place });
    }
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    this.#zoom(Math.exp(-pixels / (event.ctrlKey ? 100 : 350)), pixelOf(event)); // a pinch comes with Ctrl
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    /** @type {Record<string, () => void>} */
    const commands = {
      ArrowLeft: () => this.#pan(-panStep, 0),
      ArrowRight: () => this.#pan(panStep, 0),
      ArrowUp: () => this.#pan(0, -panStep),
      ArrowDown: () => this.#pan(0, panStep),
      "+": () => this.#zoom(zoomStep),
      "=": () => this.#zoom(zoomStep),
      "-": () => this.#zoom(1 / zoomStep),
      0: () => this.#fit(),
    };
    const command = commands[event.key];
    if (command && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      command();
    }
  }

  /**
   * @param {Target | undefined} target
   * @param {Point} pixel
   */
  #showTip(target, pixel) {
    const tip = this.#tip;
    this.#canvas.classList.toggle("pointing", target !== undefined);
    tip.hidden = !target;
    if (target) {
      tip.textContent = this.#tipLines(target).join("\n");
      tip.style.left = `${Math.max(0, Math.min(pixel.x + 14, this.#camera.width - tip.offsetWidth))}px`;
      tip.style.top = `${Math.min(pixel.y + 16, this.#camera.height - tip.offsetHeight)}px`;
    }
  }

  /** @param {Target} target */
  #tipLines({ place, link }) {
    if (!link) {
      return [place];
    }
    const flow = this.graph.flows.get(link);
    const troubles = this.#troubles.filter((t) => t.place === link.fromPlace || t.place === link.toPlace);
    return [
      `${link.fromPlace} ↔ ${link.toPlace}`,
      ...(flow ? [`→ ${bitRate(flow.forward)}, ← ${bitRate(flow.backward)}`] : []),
      ...troubles.map((t) => `${t.place}: ${t.problems.join(", ")}`),
    ];
  }
}

/** @type {(event: MouseEvent) => Point} */
const pixelOf = (event) => ({ x: event.offsetX, y: event.offsetY });
