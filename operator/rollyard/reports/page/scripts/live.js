// Keeps a served page up to date: it asks for itself again, and swaps the parts that have changed.

const POLL_MILLISECONDS = document.body.dataset.page === "progress" ? 500 : 2000;
const shownParts = new Map();
let pageTag = '""';

/** What the user did to a part, such as a tick, an opened fold or the focus, outlasts its replacement. */
function swap(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const ticks = [...old.querySelectorAll("input[type=checkbox]")].map((box) => [box.id, box.checked]);
  const folds = [...old.querySelectorAll("details")].map((fold) => fold.open);
  old.replaceWith(fresh);
  for (const [id, checked] of ticks) if (byId(id)) byId(id).checked = checked;
  fresh.querySelectorAll("details").forEach((fold, index) => (fold.open = folds[index] ?? fold.open));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

async function update() {
  const options = { cache: "no-store", headers: { "If-None-Match": pageTag } };
  const response = await fetch(location.pathname + location.search, options);
  if (response.status === 304) return;
  if (!response.headers.has("ETag")) throw new Error(await response.text());
  pageTag = response.headers.get("ETag");
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (fresh.body.dataset.page !== document.body.dataset.page) return location.reload();
  for (const part of fresh.querySelectorAll("[data-live]")) {
    if (part.outerHTML === shownParts.get(part.id)) continue;
    shownParts.set(part.id, part.outerHTML);
    swap(byId(part.id), part);
    document.dispatchEvent(new CustomEvent("swapped", { detail: part.id }));
  }
}

async function keepUpdating() {
  if (!document.hidden) {
    const problem = await update().catch((error) =>
      error instanceof TypeError ? "rollyard view does not answer" : error.message,
    );
    byId("offline").hidden = !problem || document.body.dataset.page === "problem";
    byId("offline").textContent = problem ? `This page is not up to date: ${problem}` : "";
  }
  setTimeout(keepUpdating, POLL_MILLISECONDS);
}

if (served) {
  for (const part of document.querySelectorAll("[data-live]")) shownParts.set(part.id, part.outerHTML);
  setTimeout(keepUpdating, POLL_MILLISECONDS);
}
