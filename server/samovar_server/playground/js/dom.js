// Small helpers for the page. Users' text only ever enters it as textContent or an attribute.

export const $ = (selector, root = document) => root.querySelector(selector);

export const clone = (id) => $(`#${id}`).content.firstElementChild.cloneNode(true);

export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function counted(n, one, many = `${one}s`) {
  return `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
}

/** Writing the same text again would make screen readers repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const itemOf = new WeakMap();

/** Give `parent` one child for each item. Children are reused, so focus and scrolling survive. */
export function list(parent, items, create, update = () => {}) {
  const focused = document.activeElement;
  const wanted = new Set(items);
  const nodes = new Map([...parent.children].map((node) => [itemOf.get(node), node]));
  for (const [item, node] of nodes) if (!wanted.has(item)) node.remove();

  let next = parent.firstElementChild;
  for (const item of wanted) {
    const node = nodes.get(item) ?? create(item);
    itemOf.set(node, item);
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
    update(node, item);
  }
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}

/** Fill a `.picture` box. A format that the browser cannot show is named instead. */
export function showPicture(box, { url, name, blob }) {
  if (url && box.firstChild?.src !== url) {
    box.replaceChildren(element("img", { loading: "lazy", src: url, alt: name, draggable: false }));
  } else if (!url) {
    setText(box, blob ? (name.match(/\.(\w{1,4})$/)?.[1] ?? "?") : "");
  }
}
