// Shared by viewer.js and grid.js, which follow this file in one script.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const count = (number) => number.toLocaleString("en");

/** The only way that elements are made here. Strings become text nodes, so nothing is read as HTML. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function verdict({ score }) {
  if (score === null) return "unscored";
  if (score >= data.passScore) return "pass";
  return score > 0 ? "partial" : "fail";
}

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
});
