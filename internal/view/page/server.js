// Asks the view's server. Addresses are relative, so each has the page's token.

/** @import { Action, Details, Route, Settings, Topics } from "./types.js" */

const serviceUnavailable = 503;

/** Says that there is no server or no fabric to ask. */
export class Unavailable extends Error {}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 */
function address(path, parameters) {
  return `api/${path}?${new URLSearchParams(parameters)}`;
}

/** How long a question may take, most of all while it waits for one of the browser's connections. */
const questionMs = 5000;

/**
 * @template T
 * @param {string} url
 * @param {RequestInit} request
 * @returns {Promise<T>}
 */
async function ask(url, request = { signal: AbortSignal.timeout(questionMs) }) {
  const response = await fetch(url, request).catch((/** @type {Error} */ error) => {
    if (error.name === "TimeoutError") {
      throw new Error("Verbena has not answered in time. If six windows show this view, close some of them.");
    }
    throw new Unavailable("Verbena does not answer.");
  });
  if (response.status === serviceUnavailable) {
    throw new Unavailable(await response.text());
  }
  if (!response.ok) {
    throw new Error(await response.text());
  }
  return response.json();
}

/** @type {(place: string) => Promise<Details>} */
export const details = (place) => ask(address("details", { place }));

/** @type {(start: string) => Promise<string[]>} */
export const places = (start) => ask(address("places", { start }));

/** @type {(from: string, to: string) => Promise<Route>} */
export const route = (from, to) => ask(address("route", { from, to }));

/** @type {(fault: Settings) => Promise<Action>} */
export const describeFault = (fault) =>
  ask("api/describe-fault", { method: "POST", body: JSON.stringify(fault), signal: AbortSignal.timeout(questionMs) });

/**
 * A fault may take long, and so has no time limit. A question goes ahead of it, since a fault that waited for a
 * connection would strike when nobody expects it any more.
 * @param {Settings} fault
 * @returns {Promise<Action>}
 */
export async function applyFault(fault) {
  await describeFault(fault);
  return ask("api/apply-fault", { method: "POST", body: JSON.stringify(fault) });
}

/** @type {(place: string, seconds: string) => Promise<string>} */
export const describeCapture = (place, seconds) => ask(address("describe-capture", { place, seconds }));

/** @type {(place: string, seconds: string) => string} */
export const captureAddress = (place, seconds) => address("capture", { place, seconds });

/** @typedef {{ [Name in keyof Topics]: (value: Topics[Name]) => void }} Handlers */

/** The server speaks at least every 2 s. */
const longestSilenceMs = 7000;
const retryMs = 1000;

/**
 * Calls a handler with each new value of its topic. Each connection starts with all of the values, so the page
 * misses nothing while it has none.
 * @param {Handlers} handlers
 * @param {() => void} onLost
 */
export function follow(handlers, onLost) {
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;

  function disconnect() {
    source?.close();
    clearTimeout(timer);
  }
  function lose() {
    disconnect();
    onLost();
    timer = setTimeout(connect, retryMs);
  }
  function expectMore() {
    clearTimeout(timer);
    timer = setTimeout(lose, longestSilenceMs);
  }
  function connect() {
    source = new EventSource("api/live");
    source.onerror = lose;
    source.onmessage = expectMore;
    for (const [topic, handle] of Object.entries(handlers)) {
      source.addEventListener(topic, (event) => {
        handle(JSON.parse(event.data));
        expectMore();
      });
    }
    expectMore();
  }

  // A browser has only six connections to a server, so tabs that are not seen give theirs up.
  document.addEventListener("visibilitychange", () => {
    disconnect();
    if (!document.hidden) {
      connect();
    }
  });
  if (!document.hidden) {
    connect();
  }
}
