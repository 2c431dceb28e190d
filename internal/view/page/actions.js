// Buttons that inject and undo faults, and the list of the faults in force.

import { byId, html, update } from "./dom.js";
import { applyFault } from "./server.js";

/** @import { Action, FaultInForce, Settings } from "./types.js" */

const mostFaults = 200;

/**
 * Says why something that the user has asked for has failed. Given nothing, it takes that back.
 * @param {unknown} [error]
 */
export function complain(error) {
  byId("message", HTMLElement).textContent = error instanceof Error ? error.message : "";
}

/** @param {Settings} fault */
export function inject(fault) {
  applyFault(fault).then(() => complain(), complain);
}

/**
 * Returns a command's words, so that no line breaks inside a flag.
 * @param {string} command
 */
function unbrokenWords(command) {
  return command.split(/( )/).map((word) => (word === " " ? word : html("span", { class: "word" }, word)));
}

/**
 * Returns a button, with the command that does the same.
 * @param {Action} action
 * @param {string} key The button keeps the focus while this stays the same.
 */
export function actionRow({ label, fault, command }, key) {
  const button = html("button", { type: "button", "data-fault": JSON.stringify(fault), title: command }, label);
  return html("p", { class: "action", "data-key": key }, button, html("code", {}, ...unbrokenWords(command)));
}

export function listenForActions() {
  document.addEventListener("click", ({ target, detail }) => {
    // The second click of a double click would find the button that undoes the first.
    if (target instanceof HTMLButtonElement && target.dataset.fault && detail < 2) {
      inject(JSON.parse(target.dataset.fault));
    }
  });
}

/**
 * @param {FaultInForce[]} faults
 * @param {(text: string) => (Node | string)[]} withLinks
 */
export function showFaults(faults, withLinks) {
  const rows = faults
    .slice(0, mostFaults)
    .map(({ command, undo }) =>
      html("li", { "data-key": command }, html("code", {}, ...withLinks(command)), actionRow(undo, command)),
    );
  const others = faults.length - rows.length;
  update(
    byId("fault-list", HTMLElement),
    html("ul", { class: "rows" }, ...rows),
    faults.length === 0 && html("p", { class: "faint" }, "None. Choose a link, a host or a switch to break it."),
    others > 0 && html("p", { class: "faint" }, `and ${others} more, which verbena faults lists`),
  );
}
