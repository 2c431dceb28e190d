// What the panel shows of the chosen port, adapter, host or switch, and of a route.

import { actionRow } from "./actions.js";
import { byId, html, update } from "./dom.js";
import { counted } from "./format.js";
import { mark } from "./marks.js";
import { plot } from "./plot.js";
import { linkTo } from "./selection.js";

/** @import { Child } from "./dom.js" */
/** @import { Details, PortDetails, Process, Route, Trouble } from "./types.js" */

/** @type {(rows: [string, Child][]) => HTMLElement} Leaves out the rows that have no value. */
const facts = (rows) =>
  html("dl", {}, ...rows.flatMap(([name, value]) => (value ? [html("dt", {}, name), html("dd", {}, value)] : [])));

/** @type {(title: string, ...contents: Child[]) => HTMLElement} */
const section = (title, ...contents) => html("section", { "data-key": title }, html("h3", {}, title), ...contents);

/** @type {(values: string[]) => string} */
const distinct = (values) => [...new Set(values)].filter((value) => value !== "").join(", ");

/** @typedef {(place: string) => Trouble | undefined} TroubleFinder */

/**
 * @param {Details} details
 * @param {TroubleFinder} troubleAt
 */
export function showDetails(details, troubleAt) {
  const { place, kind, ports, actions, history } = details;
  const [only] = ports.length === 1 ? ports : [];
  update(
    byId("facts", HTMLElement),
    html("div", { class: "title" }, html("h2", {}, ...pathTo(place)), linkTo({ place: "" }, "Close")),
    html("p", { class: "faint" }, `${kind} · ${distinct(ports.map((p) => p.description))}`),
    only ? portFacts(only, troubleAt) : nodeFacts(details, troubleAt),
    section("Traffic", plot(history)),
  );
  update(byId("actions", HTMLElement), section("Actions", ...actions.map((a) => actionRow(a, a.fault.place ?? ""))));
  update(
    byId("inside", HTMLElement),
    kind !== "switch" && processes(details),
    !only && section("Ports", portTable(place, ports, troubleAt)),
    partitions(ports),
    section(only ? "Counters" : "Counters of all its ports", counters(ports)),
  );
}

/**
 * Returns a place, in which each part but the last leads to what it names.
 * @param {string} place
 */
function pathTo(place) {
  const parts = place.split("/");
  return parts.flatMap((part, i) =>
    i === parts.length - 1 ? [part] : [linkTo({ place: parts.slice(0, i + 1).join("/") }, part), "/"],
  );
}

/**
 * Returns a port's problems or, if it has none, those of its cable's other end.
 * @param {PortDetails} port
 * @param {TroubleFinder} troubleAt
 */
function problemsOf(port, troubleAt) {
  if (port.health) {
    return html("span", {}, mark(port.health), ` ${port.problems?.join(", ")}`);
  }
  const far = troubleAt(port.peer);
  return far !== undefined && html("span", {}, mark(far.health), ` at the other end: ${far.problems.join(", ")}`);
}

/**
 * @param {PortDetails} port
 * @param {TroubleFinder} troubleAt
 */
function portFacts(port, troubleAt) {
  return facts([
    ["Problems", problemsOf(port, troubleAt) || "none"],
    ["State", port.present ? `${port.state} (${port.physical_state})` : "Removed"],
    ["Link", port.state === "Down" ? port.link_layer : `${port.link_layer}, ${port.rate}, ${port.gbps} Gb/s`],
    ["Cable to", port.peer ? linkTo({ place: port.peer }) : "nothing"],
    ["LID", port.lid !== 0 && `${port.lid} (SM LID ${port.sm_lid})`],
    ["Port GUID", port.port_guid],
    ["Node GUID", port.node_guid],
    ["Address", port.ipv4],
  ]);
}

/**
 * @param {Details} details
 * @param {TroubleFinder} troubleAt
 */
function nodeFacts({ kind, ports }, troubleAt) {
  const cabled = ports.filter((port) => port.peer !== "");
  const active = cabled.filter((port) => port.state === "Active");
  const sick = ports.filter((port) => problemsOf(port, troubleAt));
  return facts([
    [
      "State",
      ports.some((port) => port.present) ? `${active.length} of ${counted(cabled.length, "link")} Active` : "Off",
    ],
    ["Problems", sick.length > 0 ? `at ${counted(sick.length, "port")}` : "none"],
    ["LID", distinct(ports.map((port) => (port.lid === 0 ? "" : String(port.lid))))],
    ["Node GUID", kind !== "host" && distinct(ports.map((port) => port.node_guid))],
  ]);
}

/**
 * @param {string} place
 * @param {PortDetails[]} ports
 * @param {TroubleFinder} troubleAt
 */
function portTable(place, ports, troubleAt) {
  const isWorthARow = (/** @type {PortDetails} */ port) => port.peer !== "" || port.health || ports.length <= 8;
  const rows = ports.filter(isWorthARow).map((port) => {
    const cells = [
      linkTo({ place: port.place }, port.place.slice(place.length + 1)),
      port.peer ? linkTo({ place: port.peer }) : "no cable",
      problemsOf(port, troubleAt) || (port.state === "Down" ? port.state : `${port.state}, ${port.rate}`),
    ];
    return html("tr", {}, ...cells.map((cell) => html("td", {}, cell)));
  });
  const heading = html("tr", {}, ...["Port", "Cable to", "State"].map((name) => html("th", {}, name)));
  return html("table", {}, html("thead", {}, heading), html("tbody", {}, ...rows));
}

/** @param {PortDetails[]} ports */
function partitions(ports) {
  const memberships = ports.flatMap((port) => port.partitions);
  const lines = new Set(memberships.map(({ pkey, name, full }) => `${pkey} ${name} (${full ? "full" : "limited"})`));
  return lines.size > 0 && section("Partitions", html("ul", {}, ...[...lines].map((line) => html("li", {}, line))));
}

/** @param {PortDetails[]} ports */
function counters(ports) {
  /** @type {Map<string, bigint>} */
  const totals = new Map();
  for (const { name, value } of ports.flatMap((port) => port.counters)) {
    totals.set(name, (totals.get(name) ?? 0n) + BigInt(value));
  }
  const counting = [...totals].filter(([, total]) => total > 0n);
  const atZero = [...totals].filter(([, total]) => total === 0n);
  /** @type {(some: [string, bigint][]) => HTMLElement} */
  const list = (some) => facts(some.map(([name, total]) => [name, total.toLocaleString("en")]));
  return html(
    "div",
    {},
    list(counting),
    html("details", {}, html("summary", { class: "faint" }, `${atZero.length} are at 0`), list(atZero)),
  );
}

/** @param {Details} details */
function processes({ place, ports, processes: all }) {
  const hasAdapters = ports.some((port) => port.place.split("/").length === 3);
  const list = html("ul", { class: "rows" }, ...all.map((process) => processRow(place, process)));
  return hasAdapters && section("Processes", all.length > 0 ? list : html("p", { class: "faint" }, "None."));
}

/**
 * @param {string} place
 * @param {Process} process
 */
function processRow(place, { pid, command, adapter, qps, other_qps, other_objects }) {
  const rows = qps.map(({ name, detail, port, peer }) => {
    const title = peer ? linkTo({ place, from: port, to: peer, qp: name }, name) : name;
    return html("li", {}, title, html("span", { class: "faint" }, ` ${detail}`));
  });
  return html(
    "li",
    {},
    html("strong", {}, command),
    ` pid ${pid} on ${adapter}`,
    html("ul", {}, ...rows),
    html(
      "p",
      { class: "faint" },
      other_qps > 0 && `${counted(other_qps, "more QP")}, `,
      counted(other_objects, "other object"),
    ),
  );
}

/**
 * @param {Route | undefined} route
 * @param {string | undefined} qp The one whose route it is.
 */
export function showRoute(route, qp) {
  const box = byId("route", HTMLElement);
  if (!route) {
    update(box);
    return;
  }
  const hops = route.hops.map((hop) =>
    html(
      "li",
      {},
      linkTo({ place: hop.out }),
      " → ",
      linkTo({ place: hop.in }),
      html("span", { class: "faint" }, ` ${hop.rate}`),
      hop.impaired && html("span", {}, " ", mark("erring"), "impaired"),
    ),
  );
  const outcome = route.arrives
    ? html(
        "p",
        {},
        hops.length === 0 ? "It stays on one port." : `It reaches ${route.to} over ${counted(hops.length, "link")}.`,
      )
    : html("p", {}, mark("down"), ` It ends at ${route.end}: ${route.why}.`);
  update(box, section(qp ? `Route of ${qp}` : "Route", html("ol", {}, ...hops), outcome));
}
