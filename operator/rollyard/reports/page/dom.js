// Shared by viewer.js and grid.js, which follow this file in one script.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const count = (number) => number.toLocaleString("en");
const short = (number) => String(Number(number.toPrecision(4)));

/** The only way that elements are made here. Strings become text nodes, so nothing is read as HTML. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function verdict({ value }) {
  if (value === null) return "unscored";
  if (value >= data.passReward) return "pass";
  return value > 0 ? "partial" : "fail";
}

function rewardText({ reward, value }) {
  if (reward !== null) return `reward ${short(reward)}`;
  return value === null ? "unscored" : "not graded, counts as 0";
}

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
});
