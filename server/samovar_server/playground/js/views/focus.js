// The keyboard's place on the page, and text that is edited where it stands.

const FOCUSABLE = "a[href], button, input, select, summary, textarea, [tabindex]";

const isUsable = (node) => node.checkVisibility() && !node.matches(":disabled");
const canFocus = (node) => node.matches(FOCUSABLE) && isUsable(node);

/** Redraw. If that moves or removes what has the focus, the focus stays as near as it can. */
export function keepingFocus(redraw) {
  const focused = document.activeElement;
  const nearby = [focused];
  for (let node = focused; node && node !== document.body; node = node.parentElement) {
    nearby.push(node.nextElementSibling, node.previousElementSibling);
  }
  redraw();
  const isKept = document.activeElement === focused && isUsable(focused);
  if (isKept || focused === document.body) return;
  for (const node of nearby.filter((node) => node?.isConnected)) {
    const target = [node, ...node.querySelectorAll(FOCUSABLE)].find(canFocus);
    if (target) return target.focus({ preventScroll: true });
  }
}

/** Whether a key belongs to text that is being typed, rather than to the page. */
export function isTyping({ target }) {
  return target.matches("textarea, input[type=text]") && target.value !== target.defaultValue;
}

// A press outside a field ends its edit, but the redraw could move or cover what was pressed, and
// so lose the click. The edit therefore waits for the press to end.
let waiting = null; // a list, while the press lasts

function endPress() {
  const due = waiting ?? [];
  waiting = null;
  for (const finish of due) finish();
}

addEventListener("mousedown", () => (waiting ??= []), { capture: true });
for (const type of ["mouseup", "contextmenu", "dragstart", "keydown"]) {
  addEventListener(type, endPress, { capture: true });
}

/** Enter, or leaving the field, hands its text to `commit`. Escape puts the old text back. */
export function editInPlace(field, commit) {
  const finish = () => {
    if (field.value === field.defaultValue) return;
    const text = field.value.trim().normalize("NFC");
    field.value = field.defaultValue; // until the document says otherwise
    commit(text);
  };
  field.onchange = () => (waiting ? waiting.push(finish) : finish());
  field.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") field.value = field.defaultValue;
    if (event.key === "Enter") {
      event.preventDefault();
      finish();
    }
  };
}

/** Show the document's text in such a field, and leave any typing alone if that has not changed. */
export function showInPlace(field, text) {
  if (field.defaultValue !== text) field.value = field.defaultValue = text;
}
