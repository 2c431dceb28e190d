// Makes and updates elements. Text only ever enters the page as text nodes and attributes' values.

/** @typedef {Node | string | false} Child */

/**
 * Returns the page's element of an id.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) {
    throw new Error(`the page has no ${type.name} #${id}`);
  }
  return found;
}

/**
 * @template {Element} T
 * @param {T} made
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
function fill(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child !== false));
  return made;
}

/**
 * Makes an element. Children that are false are left out.
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {Record<string, string>} attributes
 * @param {...Child} children
 */
export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Gives an element new contents. It keeps the nodes that stay, and so their focus and what is selected or open.
 * @param {Element} element
 * @param {...Child} children
 */
export function update(element, ...children) {
  const hadFocus = element.contains(document.activeElement);
  updateChildren(element, html("div", {}, ...children));
  const holder = element.closest("[tabindex]");
  if (hadFocus && !element.contains(document.activeElement) && holder instanceof HTMLElement) {
    holder.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} element
 * @param {Element} model
 */
function updateChildren(element, model) {
  const wanted = [...model.childNodes];
  const present = [...element.childNodes];
  for (const extra of present.slice(wanted.length)) {
    extra.remove();
  }
  for (const [i, node] of wanted.entries()) {
    const old = present[i];
    if (!old) {
      element.append(node);
    } else if (old instanceof Element && node instanceof Element && isSameThing(old, node)) {
      updateAttributes(old, node);
      updateChildren(old, node);
    } else if (!old.isEqualNode(node)) {
      old.replaceWith(node);
    }
  }
}

/**
 * A button that has the focus must never turn into that of another fault, so data-key tells them apart.
 * @param {Element} a
 * @param {Element} b
 */
function isSameThing(a, b) {
  return a.tagName === b.tagName && a.getAttribute("data-key") === b.getAttribute("data-key");
}

/**
 * @param {Element} element
 * @param {Element} model
 */
function updateAttributes(element, model) {
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name) && name !== "open") {
      element.removeAttribute(name);
    }
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) !== value) {
      element.setAttribute(name, value);
    }
  }
}
