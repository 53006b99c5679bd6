// Small helpers for the page. Users' text only ever enters it as textContent or an attribute.

export const $ = (selector, root = document) => root.querySelector(selector);

export const clone = (id) => $(`#${id}`).content.firstElementChild.cloneNode(true);

export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** Writing the same text again would make screen readers repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const keyOf = new WeakMap(); // node → the key of its item

/** Give `parent` one child for each item. Children are reused, so focus and scrolling survive. */
export function list(parent, items, { key = (item) => item, create, update = () => {} }) {
  const wanted = new Map(items.map((item) => [key(item), item]));
  const nodes = new Map([...parent.children].map((node) => [keyOf.get(node), node]));
  for (const [key, node] of nodes) if (!wanted.has(key)) node.remove();

  let next = parent.firstElementChild;
  for (const [key, item] of wanted) {
    const node = nodes.get(key) ?? create(item);
    keyOf.set(node, key);
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
    update(node, item);
  }
}
