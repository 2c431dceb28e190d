// Keeps the panel and the map up to date with the selection.

import { complain } from "./actions.js";
import { showDetails, showRoute } from "./details.js";
import { byId } from "./dom.js";
import { resetForms } from "./forms.js";
import { select, selection } from "./selection.js";
import * as server from "./server.js";

/** @import { MapView } from "./map.js" */

export class Chosen {
  #map;
  #isAsking = false;
  #isStale = false;
  /** The selection that is shown, as the address has it. */
  #shown = "";
  /** The one that the map has last moved to. */
  #revealed = "";
  /** Whether the message is about the selection. */
  #hasComplained = false;

  /** @param {MapView} map */
  constructor(map) {
    this.#map = map;
  }

  /** Asks for the selection's details. A call while it waits for them makes it ask once more. */
  async refresh() {
    this.#isStale = true;
    if (this.#isAsking) {
      return;
    }
    this.#isAsking = true;
    while (this.#isStale) {
      this.#isStale = false;
      await this.#show(location.hash).catch((error) => this.#fail(error));
    }
    this.#isAsking = false;
  }

  /** @param {string} fragment */
  async #show(fragment) {
    const chosen = selection();
    const { place, near, from, to, qp } = chosen;
    if (near) {
      const found = await server.route(near, place).catch(() => undefined);
      select({ place: found?.to || place }, "replace");
      return;
    }
    const [details, route] = await Promise.all([
      place ? server.details(place) : undefined,
      place && from && to ? server.route(from, to).catch((/** @type {Error} */ error) => error) : undefined,
    ]);
    if (fragment !== location.hash) {
      return;
    }
    if (details && details.place !== place) {
      select({ ...chosen, place: details.place }, "replace"); // a LID or a GUID
      return;
    }
    const isNew = fragment !== this.#shown;
    const found = route instanceof Error ? undefined : route;
    this.#shown = fragment;
    this.#report(route instanceof Error ? route : undefined, isNew);
    this.#map.light(place, found?.hops.map((hop) => hop.out) ?? []);
    showPanel(details !== undefined);
    if (details) {
      showDetails(details, (port) => this.#map.troubleAt(port));
      showRoute(found, details.processes.flatMap((process) => process.qps).find(({ name }) => name === qp)?.name);
    }
    if (details && isNew) {
      byId("panel", HTMLElement).scrollTop = 0;
      resetForms(details);
    }
    // After a reload, the details may come before the map.
    if (fragment !== this.#revealed && (place === "" || this.#map.graph.nodeAt(place))) {
      this.#revealed = fragment;
      this.#map.reveal();
    }
  }

  /** @param {unknown} error */
  #fail(error) {
    const isGone = error instanceof server.Unavailable;
    if (isGone && this.#shown === location.hash) {
      return; // the banner says so, and the last details stay
    }
    this.#shown = "";
    this.#report(isGone ? new Error(`There is no fabric to ask about ${selection().place}.`) : error, true);
    this.#map.light(selection().place, []);
    showPanel(false);
  }

  /**
   * Leaves a message about an action in place, until something else is chosen.
   * @param {unknown} error
   * @param {boolean} isNew
   */
  #report(error, isNew) {
    if (error || isNew || this.#hasComplained) {
      complain(error);
    }
    this.#hasComplained = error !== undefined;
  }
}

/** @param {boolean} hasSelection */
function showPanel(hasSelection) {
  const hiding = byId(hasSelection ? "overview" : "selection", HTMLElement);
  if (hiding.contains(document.activeElement)) {
    byId("panel", HTMLElement).focus({ preventScroll: true });
  }
  byId("overview", HTMLElement).hidden = hasSelection;
  byId("selection", HTMLElement).hidden = !hasSelection;
}
