// Where verdicts and transcripts come from: the page itself if it is a file, and otherwise the viewer.

const VERDICTS_IN_A_PIECE = 200;

async function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function holds(value, text) {
  if (typeof value === "string") return value.toLowerCase().includes(text);
  return Object.values(value ?? {}).some((part) => holds(part, text));
}

const packedTranscript = (side, position) => byId(`transcript-${side.number}-${position}`);

const embedded = {
  hasTranscript: packedTranscript,

  async slot(side, position) {
    return (await unpack(byId(`verdicts-${side.number}-${Math.floor(position / VERDICTS_IN_A_PIECE)}`)))[position];
  },

  async transcript({ side, position, counts }) {
    const script = counts && packedTranscript(side, position);
    return script ? unpack(script) : null;
  },

  async searchVerdicts(side, text) {
    const found = [];
    for (const script of document.querySelectorAll(`[id^="verdicts-${side.number}-"]`)) {
      for (const [position, slot] of Object.entries(await unpack(script))) {
        const { outcome, message, notes, facts } = slot.rounds.find(({ round }) => round === slot.counted);
        if (holds([outcome, message, notes, facts.map(([, value]) => value)], text)) found.push(Number(position));
      }
    }
    return found;
  },

  async searchTranscripts(side, text, positions) {
    const read = await Promise.all(positions.map((position) => unpack(packedTranscript(side, position))));
    return positions.filter((_, index) => holds(searchable(read[index]), text));
  },
};

function searchable({ grader, agent, steps }) {
  return [grader, agent, steps.map(({ text, reasoning, calls }) => [text, reasoning, calls])];
}

async function ask(url, query = {}) {
  const response = await fetch(`${url}?${new URLSearchParams(query)}`, { cache: "no-store" });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function attemptUrl({ side, position, round, attempt }, what) {
  return `${side.url}/slots/${slotName(side, position)}${round ? `-r${round}` : ""}/${attempt}/${what}`;
}

const fetched = {
  hasTranscript: () => true,
  slot: (side, position) => ask(`${side.url}/slots/${slotName(side, position)}`),
  transcript: (attempt) => ask(attemptUrl(attempt, "transcript")),
  searchVerdicts: (side, text) => ask(`${side.url}/search`, { text }),
  searchTranscripts: (side, text, positions) => ask(`${side.url}/search`, { text, positions }),
};

const source = served ? fetched : embedded;
