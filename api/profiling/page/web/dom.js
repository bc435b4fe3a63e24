// Builds elements. Names come from users' models, so they only ever go into textContent.

export const byId = (id) => document.getElementById(id);

export function element(tag, parent, text = "", properties = {}) {
  const made = Object.assign(document.createElement(tag), { textContent: text }, properties);
  parent.append(made);
  return made;
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

export function withTip(target, textAt) {
  target.addEventListener("pointermove", (event) => showTip(event, textAt(event)));
  target.addEventListener("pointerleave", (event) => showTip(event, null));
}
