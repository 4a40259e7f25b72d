// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const HANDLERS = ["onclick", "onsubmit"];
const CONTROLS = "a[href], button, input, select, textarea, summary, [tabindex]";

/** h("a.button", {href}, "text", child, [more]). Null, undefined and false are left out. */
export function h(name, ...rest) {
  return build((tag) => document.createElement(tag), name, rest);
}

export function svg(name, ...rest) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), name, rest);
}

function build(create, name, rest) {
  const [tag, ...classes] = name.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (!isGiven(value)) continue;
    if (key === "class") classes.push(value);
    else if (key.startsWith("on")) element[key] = value;
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const node of nodes(rest)) element.append(node);
  return element;
}

const isGiven = (value) => value !== null && value !== undefined && value !== false;

function nodes(children) {
  const given = children.flat(Infinity).filter(isGiven);
  return given.map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/**
 * Makes `parent` hold these children, but keeps the nodes that it has where they match, and with
 * them focus, selection and scrolling. Children that can change places need a `data-key`.
 */
export function patch(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  const around = [];
  for (let node = focused; node; node = node.parentElement) around.push(node);
  patchChildren(parent, children);
  if (focused && document.activeElement !== focused) refocus(around);
}

/** A node that is moved loses the focus. If it is gone, the nearest control that is left gets it. */
function refocus(around) {
  for (const node of around.filter((node) => node.isConnected)) {
    const control = node.matches(CONTROLS) ? node : node.querySelector(CONTROLS);
    if (control) return control.focus({ preventScroll: true });
  }
}

function patchChildren(parent, children) {
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (!spare.has(kindOf(node))) spare.set(kindOf(node), []);
    spare.get(kindOf(node)).push(node);
  }
  const wanted = nodes(children).map((node) => {
    const old = spare.get(kindOf(node))?.pop();
    if (old && old !== node) update(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.id}`;

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style")
      old.style.cssText = value; // The policy forbids the attribute.
    else old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  patchChildren(old, [...fresh.childNodes]);
}

function isSelected(text) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(text, true);
}
