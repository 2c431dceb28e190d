// The list of causes, stuck requests and the sanitizer's reports.

import { byId, html, update } from "./dom.js";
import { clock } from "./format.js";
import { linkTo } from "./selection.js";

/** @import { Graph } from "./graph.js" */
/** @import { News, NewsKind } from "./types.js" */

const mostRows = 100;

/** @type {Record<NewsKind, string>} */
const badges = { cause: "", wait: "stuck", report: "sanitizer" };

/**
 * Returns a text in which the places of the map, and LIDs, are links.
 * @param {string} text
 * @param {Graph} graph
 */
export function withPlaceLinks(text, graph) {
  const wordOrLID = /(LID \d+|\w(?:[\w./-]*\w)?)/;
  /** @type {(Node | string)[]} */
  const parts = [];
  let plain = "";
  const words = text.split(wordOrLID);
  const near = words.find((word) => graph.nodeAt(word));
  for (const word of words) {
    const lid = /^LID ([1-9]\d*)$/.exec(word)?.[1];
    if (lid || graph.nodeAt(word)) {
      parts.push(plain, linkTo(lid ? { place: `lid:${lid}`, near } : { place: word }, word));
      plain = "";
    } else {
      plain += word;
    }
  }
  return [...parts, plain];
}

/** Whether the list has to hold still, as someone is going through it with the keyboard. */
export function isBeingRead() {
  return document.querySelector("#news-list :focus-visible") !== null;
}

/**
 * @param {News[]} news The newest first.
 * @param {Graph} graph
 */
export function showNews(news, graph) {
  const filter = new FormData(byId("filter", HTMLFormElement));
  const kinds = filter.getAll("kind");
  const words = String(filter.get("words")).toLowerCase().split(/\s+/);
  /** @type {(item: News) => boolean} */
  const hasWords = (item) => words.every((word) => `${item.text} ${item.more}`.toLowerCase().includes(word));
  const wanted = news.filter((item) => kinds.includes(item.kind) && hasWords(item));
  const rows = wanted.slice(0, mostRows).map((item) => row(item, graph));

  let note = "";
  if (news.length === 0) {
    note = "Nothing has failed, and nothing is stuck.";
  } else if (rows.length < news.length) {
    note = `${rows.length} of ${news.length} are shown.`;
  }
  update(byId("news-list", HTMLElement), html("ul", { class: "rows" }, ...rows), html("p", { class: "faint" }, note));
}

/**
 * @param {News} item
 * @param {Graph} graph
 */
function row({ kind, time, text, count, more }, graph) {
  const line = [
    html("time", { datetime: time }, clock(time)),
    badges[kind] !== "" && html("span", { class: `badge ${kind === "wait" ? "degraded" : "down"}` }, badges[kind]),
    ...withPlaceLinks(text, graph),
    count > 1 && html("span", { class: "faint" }, ` (${count.toLocaleString("en")} times)`),
  ];
  if (more === "") {
    return html("li", {}, ...line);
  }
  return html("li", { "data-key": text }, html("details", {}, html("summary", {}, ...line), html("pre", {}, more)));
}
