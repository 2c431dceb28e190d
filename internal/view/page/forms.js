// The search field, and the forms that impair a link, capture packets and light a route.

import { complain, inject } from "./actions.js";
import { byId, html, update } from "./dom.js";
import { select, selection } from "./selection.js";
import * as server from "./server.js";

/** @import { Graph } from "./graph.js" */
/** @import { Details, Settings } from "./types.js" */

const mostSuggestions = 30;

const impairForm = byId("impair", HTMLFormElement);
const captureForm = byId("capture", HTMLFormElement);
const traceForm = byId("trace", HTMLFormElement);
const query = byId("query", HTMLInputElement);

/** @type {(form: HTMLFormElement, name: string) => string} */
const field = (form, name) => String(new FormData(form).get(name)).trim();

/** The settings that the chosen link has, and for which the form has no field. They stay as they are. */
let keptSettings = {};

/** @returns {Promise<Settings>} */
async function impairment() {
  const given = [...new FormData(impairForm).keys()].map((name) => [name, field(impairForm, name)]);
  const settings = Object.fromEntries(given.filter(([, value]) => value !== ""));
  if (Object.keys(settings).length === 0) {
    throw new Error("Fill in at least one field.");
  }
  return { ...keptSettings, ...settings, do: "link impair", place: selection().place };
}

/**
 * Shows the command that does what a form would, or what is wrong with the form.
 * @param {string} id
 * @param {() => Promise<string>} describe
 */
function commandLine(id, describe) {
  let latest = 0;
  return async () => {
    const mine = ++latest;
    const text = await describe().catch((/** @type {Error} */ error) => error.message);
    if (mine === latest) {
      byId(id, HTMLElement).textContent = text;
    }
  };
}

const showImpairCommand = commandLine(
  "impair-command",
  async () => (await server.describeFault(await impairment())).command,
);
const showCaptureCommand = commandLine("capture-command", () =>
  server.describeCapture(selection().place, field(captureForm, "seconds")),
);

/**
 * Fills the forms for a place that has just been chosen.
 * @param {Details} details
 */
export function resetForms({ ports }) {
  const inForce = { ...(ports.length === 1 ? ports[0]?.impairment : {}) };
  for (const input of impairForm.querySelectorAll("input")) {
    input.value = inForce[input.name] ?? "";
    delete inForce[input.name];
  }
  keptSettings = inForce;
  byId("impair-box", HTMLElement).hidden = ports.every((port) => port.peer === "");
  showImpairCommand();
  showCaptureCommand();
}

/**
 * @param {HTMLFormElement} form
 * @param {() => void} act
 */
function onSubmit(form, act) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

/**
 * @param {string} text
 * @param {Graph} graph
 */
function namesWith(text, graph) {
  const wanted = text.toLowerCase();
  return graph.nodes.map((node) => node.name).filter((name) => name.toLowerCase().includes(wanted));
}

/**
 * @param {string} text
 * @param {Graph} graph
 */
async function suggest(text, graph) {
  const places = text.includes("/") ? await server.places(text).catch(() => []) : namesWith(text, graph);
  const options = places.slice(0, mostSuggestions).map((value) => html("option", { value }));
  update(byId("places", HTMLElement), ...options);
}

/**
 * Chooses the place that a text names or, failing that, the first node whose name contains it.
 * @param {string} text
 * @param {Graph} graph
 */
async function find(text, graph) {
  try {
    const found = await server.details(text.replace(/^lid\s+/i, "lid:")).catch((/** @type {Error} */ error) => {
      const [name] = error.message.startsWith("there is no place") ? namesWith(text, graph) : [];
      return name ? { place: name } : Promise.reject(error);
    });
    complain();
    select({ place: found.place });
    byId("map", HTMLElement).focus();
  } catch (error) {
    complain(error);
  }
}

let captureTimer = 0;

function download() {
  const { place } = selection();
  const seconds = field(captureForm, "seconds");
  const status = byId("capturing", HTMLElement);
  html("a", { href: server.captureAddress(place, seconds), download: "" }).click();
  status.textContent = `Capturing on ${place} for ${seconds} s, into the browser's downloads.`;
  clearTimeout(captureTimer);
  captureTimer = setTimeout(() => status.replaceChildren(), 1000 * Number(seconds));
}

/** @param {() => Graph} graph */
export function listenToForms(graph) {
  for (const input of document.querySelectorAll("input[list]")) {
    if (input instanceof HTMLInputElement) {
      input.addEventListener("input", () => suggest(input.value.trim(), graph()));
    }
  }
  onSubmit(byId("search", HTMLFormElement), () => query.value.trim() && find(query.value.trim(), graph()));
  onSubmit(byId("filter", HTMLFormElement), () => undefined);
  onSubmit(impairForm, () => impairment().then(inject, complain));
  onSubmit(captureForm, download);
  onSubmit(traceForm, () => {
    const { place } = selection();
    select({ place, from: place, to: field(traceForm, "to") });
  });
  impairForm.addEventListener("input", showImpairCommand);
  captureForm.addEventListener("input", showCaptureCommand);
}
