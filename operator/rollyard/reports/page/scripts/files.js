// The tabs that only the viewer has: an attempt's evidence, and its files.

const FILES_SHOWN = 500;

function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** power).toFixed(power && 1)} ${["B", "kB", "MB", "GB"][power]}`;
}

async function drawEvidence(attempt) {
  const parts = await ask(attemptUrl(attempt, "evidence"));
  const fact = ([name, value]) => [element("dt", "", name), element("dd", "", value)];
  return parts.map(({ title, facts, log }) => [
    element("h3", "", title),
    element("dl", "evidence", facts.flatMap(fact)),
    log && fold("grader.log", log),
  ]);
}

function downloadLink(attempt, name, text) {
  const link = element("a", "", text);
  link.href = `${attemptUrl(attempt, "file")}?${new URLSearchParams({ name })}`;
  link.download = "";
  return link;
}

async function drawPreview(attempt, name, onChoose) {
  const { text, size, cut } = await ask(attemptUrl(attempt, "preview"), { name });
  return element(
    "div",
    "preview",
    element("h3", "", name),
    element("p", "tries", button("link", "All files", () => onChoose("")), downloadLink(attempt, name, `Download (${bytes(size)})`)),
    text === null ? muted("It is not text.") : block(text),
    cut && element("p", "hint", "This is only its start."),
  );
}

async function drawFiles(attempt, name, onChoose) {
  if (name) return drawPreview(attempt, name, onChoose);
  const { files, problem } = await ask(attemptUrl(attempt, "files"));
  const line = ([name, size]) => [button("link", name, () => onChoose(name)), bytes(size)];
  const list = element("div", "");
  const find = Object.assign(element("input"), { type: "search", placeholder: "Find a file", ariaLabel: "Find a file" });
  const fill = () => {
    const found = files.filter(([name]) => name.toLowerCase().includes(find.value.toLowerCase()));
    const more = found.length > FILES_SHOWN && muted(`These are the first ${FILES_SHOWN} of ${count(found.length)}.`);
    list.replaceChildren(element("div", "", table(["File", "Size"], found.slice(0, FILES_SHOWN).map(line)), more));
  };
  find.addEventListener("input", fill);
  fill();
  return [problem && warnings([problem]), files.length > 20 && element("p", "tries", find), list];
}
