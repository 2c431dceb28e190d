// What the panel shows while nothing is chosen: the problems, and the busiest ports.

import { byId, html, update } from "./dom.js";
import { bitRate, counted } from "./format.js";
import { bySeverity } from "./graph.js";
import { mark } from "./marks.js";
import { linkTo } from "./selection.js";

/** @import { Traffic, Trouble } from "./types.js" */

const mostProblems = 100;
const mostBusy = 8;

/** @type {(troubles: Trouble[]) => Trouble[]} */
export const worstFirst = (troubles) => troubles.toSorted((a, b) => bySeverity(a.health, b.health));

/**
 * @param {Trouble[]} troubles The worst first.
 * @param {Traffic} traffic
 */
export function showOverview(troubles, traffic) {
  const problems = troubles
    .slice(0, mostProblems)
    .map(({ place, health, problems }) =>
      html("li", {}, mark(health), " ", linkTo({ place }), ` ${problems.join(", ")}`),
    );
  const busiest = traffic.ports
    .filter((port) => port.sent_bytes > 0)
    .sort((a, b) => b.sent_bytes - a.sent_bytes)
    .slice(0, mostBusy)
    .map(({ place, sent_bytes }) =>
      html("li", {}, linkTo({ place }), ` sends ${bitRate(sent_bytes / traffic.seconds)}`),
    );
  const others = troubles.length - problems.length;
  const title = troubles.length === 0 ? "No port has a problem" : `${counted(troubles.length, "port")} with problems`;
  const keys = [
    ["/", "find"],
    ["n, p", "next and previous problem"],
    ["Esc", "choose nothing"],
    ["m", "go to the map, where arrows pan, + and − zoom, and 0 fits"],
  ];
  update(
    byId("overview", HTMLElement),
    html("div", { class: "title" }, html("h2", {}, title)),
    html("ul", { class: "rows" }, ...problems),
    html("p", { class: "faint" }, others > 0 && `and ${others.toLocaleString("en")} more`),
    html("h3", {}, "Busiest ports"),
    html("ul", { class: "rows" }, ...busiest),
    html("p", { class: "faint" }, busiest.length === 0 && "The fabric is idle."),
    html("h3", {}, "Keys"),
    html("dl", {}, ...keys.flatMap(([key = "", what = ""]) => [html("dt", {}, key), html("dd", {}, what)])),
  );
}
