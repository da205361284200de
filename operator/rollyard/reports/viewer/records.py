"""The handlers of the addresses that a page's script asks: one slot, one attempt, and searches."""

import shlex
from urllib.parse import quote

from aiohttp import web

from rollyard.formats import codec
from rollyard.formats.benchmark import Slot
from rollyard.ledger.slots import UNREADABLE, control_folder, stored_attempts
from rollyard.reports.page.data import Document, slot_data, unended_verdict
from rollyard.reports.page.transcripts import SERVED, holds, read_transcript
from rollyard.reports.viewer import files
from rollyard.reports.viewer.catalog import Catalog
from rollyard.reports.viewer.evidence import read_evidence
from rollyard.reports.viewer.run import ViewedRun
from rollyard.storage.layout import Artifacts
from rollyard.storage.store import NotFound, Store
from rollyard.util.concurrency import for_each
from rollyard.util.errors import RollyardError

_SEARCHED_AT_ONCE = 4
_CHUNK_BYTES = 1 << 20


def _json(value: object) -> web.Response:
    return web.Response(body=codec.encode(value), content_type="application/json")


class Records:
    """Every address is a run of the catalog, a slot of its plan and a number, so none leads elsewhere."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def slot(self, request: web.Request) -> web.Response:
        """The verdicts of its rounds, or what there is of a slot that is running."""
        run, slot = await self._slot(request)
        return _json(await _slot_data(run, run.plan.position(slot)))

    async def transcript(self, request: web.Request) -> web.Response:
        return _json(await read_transcript(*await self._attempt(request), SERVED))

    async def evidence(self, request: web.Request) -> web.Response:
        run, slot = await self._slot(request)
        artifacts, digest = run.artifacts(slot), run.plan.tasks[slot.task].digest
        control = control_folder(artifacts, digest, in_benchmark=run.place.is_benchmark)
        number = int(request.match_info["attempt"])
        inside = ".." not in digest.split("/")  # a plan is only a file in the store
        return _json(await read_evidence(run.place.store, artifacts, number, control if inside else None))

    async def files(self, request: web.Request) -> web.Response:
        return _json(await files.list_files(*await self._attempt(request)))

    async def preview(self, request: web.Request) -> web.Response:
        async with files.local_copy(*await self._attempt(request), request.query.get("name", "")) as path:
            return _json(files.preview(path))

    async def file(self, request: web.Request) -> web.StreamResponse:
        """Always as a download, since an agent's HTML must never run as one of our pages."""
        name = request.query.get("name", "")
        async with files.local_copy(*await self._attempt(request), name) as path:
            saved_as = f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='')}"
            response = web.StreamResponse(headers={"Content-Disposition": saved_as})
            response.content_type, response.content_length = "application/octet-stream", path.stat().st_size
            await response.prepare(request)
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    await response.write(chunk)
            return response

    async def search(self, request: web.Request) -> web.Response:
        """The positions whose verdict holds the text or, of the `positions` given, whose transcript does."""
        run, text = await self._catalog.run(request.match_info["run"]), request.query.get("text", "").lower()
        if "positions" not in request.query:
            return _json(run.index.search(text))
        numbers = request.query["positions"].split(",")
        if not all(each.isdecimal() and len(each) < 10 and int(each) < run.plan.total for each in numbers):
            raise RollyardError(f"positions must be numbers below {run.plan.total}")
        found = []

        async def look(position: int) -> None:
            slot = await _slot_data(run, position)
            attempt = next(each["attempt"] for each in slot["rounds"] if each["round"] == slot["counted"])
            folder = run.artifacts(run.plan.slot(position, slot["counted"])).attempt(attempt)
            if attempt and holds(await read_transcript(run.place.store, folder, SERVED), text):
                found.append(position)

        await for_each(look, map(int, numbers), _SEARCHED_AT_ONCE)
        return _json(found)

    async def _slot(self, request: web.Request) -> tuple[ViewedRun, Slot]:
        run, name = await self._catalog.run(request.match_info["run"]), request.match_info["slot"]
        if (slot := run.plan.parse_slot(name)) is None:
            raise NotFound(f"{run.plan.name} has no slot {name!r}")
        return run, slot

    async def _attempt(self, request: web.Request) -> tuple[Store, str]:
        run, slot = await self._slot(request)
        return run.place.store, run.artifacts(slot).attempt(int(request.match_info["attempt"]))


async def _slot_data(run: ViewedRun, position: int) -> Document:
    """Where no result says which attempts there are, the store's folders do."""
    if history := run.index.history(position):
        data = slot_data(history)
        for verdict in (each for each in data["rounds"] if each["outcome"] == UNREADABLE):
            verdict |= await _attempts(
                run.place.store, run.artifacts(run.plan.slot(position, verdict["round"]))
            )
        return data
    begun = [slot for slot in run.running if run.plan.position(slot) == position]
    slot = max(begun, default=run.plan.slot(position))
    verdict = unended_verdict(slot.round, shlex.quote(run.artifacts(slot).uri))
    verdict |= await _attempts(run.place.store, run.artifacts(slot))
    return {"rounds": [verdict], "counted": slot.round, "running": True}


async def _attempts(store: Store, artifacts: Artifacts) -> Document:
    *earlier, last = await stored_attempts(store, artifacts) or [0]
    return {"attempt": last, "earlier": [{"number": number, "outcome": "ended"} for number in earlier]}
