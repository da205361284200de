// What every page needs. A page's scripts are joined into one module, so they see each other's names.

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const served = "served" in document.body.dataset;

/** The only way that elements are made here. Strings become text nodes, so nothing is read as HTML. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat(3)) if (child) node.append(child);
  return node;
}

function button(className, children, action, current = null) {
  const node = element("button", className, children);
  node.type = "button";
  node.ariaCurrent = current;
  node.addEventListener("click", action);
  return node;
}

function table(headings, rows) {
  const line = (tag, cells) => element("tr", "", cells.map((cell) => element(tag, "", cell)));
  const body = element("tbody", "", rows.map((cells) => line("td", cells)));
  return element("div", "scroll", element("table", "", element("thead", "", line("th", headings)), body));
}

const rootStyle = document.documentElement.style;
if (served) rootStyle.colorScheme = sessionStorage.getItem("theme") ?? "";

byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  rootStyle.colorScheme = (rootStyle.colorScheme || system) === "dark" ? "light" : "dark";
  if (served) sessionStorage.setItem("theme", rootStyle.colorScheme);
});

// The links to sections only scroll, since the address's fragment holds the filters.
document.querySelector("nav").addEventListener("click", (event) => {
  if (!event.target.hash) return;
  event.preventDefault();
  const section = byId(event.target.hash.slice(1));
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || !isShortcut(event) || !byId("find") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  byId("find").focus();
});

function isShortcut(event) {
  return !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select"));
}
