// The page's start. The server sends each topic whole whenever it changes, and this hands it to the parts that show it.

import { listenForActions, showFaults } from "./actions.js";
import { Chosen } from "./chosen.js";
import { byId } from "./dom.js";
import { counted } from "./format.js";
import { listenToForms } from "./forms.js";
import { MapView } from "./map.js";
import { isBeingRead, showNews, withPlaceLinks } from "./news.js";
import { showOverview, worstFirst } from "./overview.js";
import { select, selection } from "./selection.js";
import { follow } from "./server.js";

/** @import { FabricMap, FabricState, Topics } from "./types.js" */

/** A little more than the interval of the traffic, which then sets the pace. */
const detailsIntervalMs = 1100;

const map = new MapView();
const chosen = new Chosen(map);

/** @type {Omit<Topics, "map">} */
const latest = {
  status: { state: "running", name: "" },
  troubles: [],
  faults: [],
  news: [],
  traffic: { seconds: 1, ports: [] },
};

/** @param {FabricState | "disconnected"} state */
function showState(state) {
  const last = "This is how it last was.";
  const again = "The page keeps trying. If Verbena was started again, open its new address.";
  const { word, banner } = {
    running: { word: "Live", banner: "" },
    ended: { word: "Ended", banner: `The fabric has ended. ${last}` },
    lost: { word: "Lost", banner: `The fabric's process has died. ${last}` },
    disconnected: { word: "Disconnected", banner: `The connection to Verbena is lost. ${again}` },
  }[state];
  if (byId("state", HTMLElement).textContent !== word) {
    byId("state", HTMLElement).textContent = word;
    byId("banner", HTMLElement).textContent = banner;
    document.body.classList.toggle("stale", state !== "running");
    for (const id of ["actions", "tools", "fault-list"]) {
      byId(id, HTMLElement).inert = state !== "running";
    }
    chosen.refresh();
  }
}

/** @param {FabricMap} fabric */
function showSummary({ nodes, links }) {
  const count = (/** @type {string} */ kind) => counted(nodes.filter((node) => node.kind === kind).length, kind);
  const parts = [latest.status.name, count("host"), count("switch"), counted(links.length, "link")];
  byId("summary", HTMLElement).textContent = parts.filter((part) => part !== "").join(" · ");
}

function showLists() {
  showFaults(latest.faults, (text) => withPlaceLinks(text, map.graph));
  showNews(latest.news, map.graph);
  showOverview(latest.troubles, latest.traffic);
}

let refreshTimer = 0;

/** Asks for the selection's details now, and again in a second unless it is called before that. */
async function refreshEachSecond() {
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refreshEachSecond, detailsIntervalMs);
  if (!document.hidden && selection().place && !document.body.classList.contains("stale")) {
    await chosen.refresh();
  }
}

/** @param {1 | -1} step */
function goToProblem(step) {
  const { troubles } = latest;
  const now = troubles.findIndex((trouble) => trouble.place === selection().place);
  const next = troubles.at(now < 0 ? Math.min(step, 0) : (now + step) % troubles.length);
  if (next) {
    select({ place: next.place });
  }
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.target instanceof HTMLInputElement && event.target.type !== "checkbox") {
    if (event.key === "Escape") {
      byId("map", HTMLElement).focus();
    }
    return;
  }
  /** @type {Record<string, () => void>} */
  const commands = {
    "/": () => {
      byId("query", HTMLInputElement).focus();
      byId("query", HTMLInputElement).select();
    },
    m: () => byId("map", HTMLElement).focus(),
    n: () => goToProblem(1),
    p: () => goToProblem(-1),
    Escape: () => select({ place: "" }),
  };
  const command = commands[event.key];
  if (command && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    command();
  }
}

follow(
  {
    status(status) {
      latest.status = status;
      document.title = status.name ? `${status.name} – Verbena` : "Verbena";
      showState(status.state);
    },
    map(fabric) {
      map.setMap(fabric);
      showSummary(fabric);
      showLists();
      chosen.refresh();
    },
    troubles(troubles) {
      latest.troubles = worstFirst(troubles);
      map.setTroubles(troubles);
      showOverview(latest.troubles, latest.traffic);
      chosen.refresh();
    },
    faults(faults) {
      latest.faults = faults;
      showFaults(faults, (text) => withPlaceLinks(text, map.graph));
      chosen.refresh();
    },
    news(news) {
      latest.news = news;
      if (!isBeingRead()) {
        showNews(news, map.graph);
      }
    },
    async traffic(traffic) {
      latest.traffic = traffic;
      await refreshEachSecond(); // so that the browser draws the panel and the map in one frame
      map.setTraffic(latest.traffic);
      showOverview(latest.troubles, latest.traffic);
    },
  },
  () => showState(latest.status.state === "running" ? "disconnected" : latest.status.state),
);

listenForActions();
listenToForms(() => map.graph);
byId("filter", HTMLElement).addEventListener("input", () => showNews(latest.news, map.graph));
byId("news-list", HTMLElement).addEventListener("focusout", ({ relatedTarget }) => {
  if (!(relatedTarget instanceof Element && relatedTarget.closest("#news-list"))) {
    setTimeout(() => showNews(latest.news, map.graph)); // after the focus has moved
  }
});
addEventListener("hashchange", () => chosen.refresh());
addEventListener("keydown", handleKey);
refreshEachSecond();
