// Which part of the layout the window shows.

import { centre } from "./graph.js";

/** @import { Box, Point } from "./graph.js" */

const closestZoom = 4;
/** The legend and the buttons lie along the bottom. */
const margin = { side: 24, top: 24, bottom: 52 };

export class Camera {
  /** The layout's point at the window's top left corner. */
  x = 0;
  y = 0;
  /** Pixels for each unit of the layout. */
  zoom = 1;
  width = 1;
  height = 1;
  #farthestZoom = 0;

  /** @type {(p: Point) => Point} */
  toScreen = (p) => ({ x: (p.x - this.x) * this.zoom, y: (p.y - this.y) * this.zoom });

  /** @type {(p: Point) => Point} */
  toLayout = (p) => ({ x: this.x + p.x / this.zoom, y: this.y + p.y / this.zoom });

  get middle() {
    return { x: this.width / 2, y: this.height / 2 };
  }

  /** Whether hosts are too small for their names, and are drawn as their racks. */
  get foldsHosts() {
    return this.zoom < 0.42;
  }

  /** @param {Box} box */
  sees(box) {
    const { x, y } = this.toScreen(box);
    return x < this.width && y < this.height && x + box.width * this.zoom >= 0 && y + box.height * this.zoom >= 0;
  }

  /** @param {Box} box */
  seesAllOf(box) {
    const { x, y } = this.toScreen(box);
    return x >= 0 && y >= 0 && x + box.width * this.zoom <= this.width && y + box.height * this.zoom <= this.height;
  }

  /**
   * @param {Box} box
   * @param {number} mostZoom
   */
  show(box, mostZoom) {
    const width = Math.max(1, this.width - 2 * margin.side);
    const height = Math.max(1, this.height - margin.top - margin.bottom);
    this.zoom = Math.min(mostZoom, width / box.width, height / box.height);
    this.x = centre(box).x - this.width / 2 / this.zoom;
    this.y = centre(box).y - (margin.top + height / 2) / this.zoom;
  }

  /** @param {Box} everything */
  fit(everything) {
    this.show(everything, 1.9);
    this.#farthestZoom = this.zoom / 2;
  }

  /**
   * @param {number} right In pixels.
   * @param {number} down
   */
  pan(right, down) {
    this.x += right / this.zoom;
    this.y += down / this.zoom;
  }

  /**
   * @param {number} factor
   * @param {Point} pivot The pixel that stays.
   */
  zoomBy(factor, pivot) {
    const kept = this.toLayout(pivot);
    this.zoom = Math.min(Math.max(this.zoom * factor, this.#farthestZoom), closestZoom);
    this.x = kept.x - pivot.x / this.zoom;
    this.y = kept.y - pivot.y / this.zoom;
  }
}
