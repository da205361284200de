"""The viewer's pages. A report is drawn in the background and kept in its run's index, to open at once."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from rollyard.formats import codec
from rollyard.reports.compare import compare
from rollyard.reports.page.charts import Axis
from rollyard.reports.page.data import Side
from rollyard.reports.page.render import fill, fingerprint, report_page, runs_page
from rollyard.reports.several import summarize_runs
from rollyard.reports.summarize import summarize
from rollyard.reports.summary import ReportSummary
from rollyard.reports.viewer.background import BackgroundJobs
from rollyard.reports.viewer.catalog import Catalog, ListedRun
from rollyard.reports.viewer.run import ViewedRun
from rollyard.util.errors import RollyardError

_LISTED = 50
_WAIT_FOR_FIRST, _WAIT_FOR_NEWER = 1.5, 0.3  # seconds, before a request makes do with what there is

_Draw = Callable[[list[Side], list[ReportSummary]], Iterable[str]]


def html(request: web.Request, page: bytes, status: int = 200) -> web.Response:
    """A page's script asks for it again with its tag, and is told if nothing has changed."""
    tag = f'"{hashlib.sha256(page).hexdigest()[:32]}"'
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304)
    return web.Response(
        body=page, status=status, headers={"ETag": tag}, content_type="text/html", charset="utf-8"
    )


def notice(title: str, message: str, progress: tuple[int, int] | None = None) -> bytes:
    """A page that says what went wrong or, with `progress`, what is being waited for."""
    done, total = progress or (0, 0)
    values: dict[str, Any] = {"title": title, "message": message, "done": done, "total": total}
    return "".join(fill("notice.html", served=True, waiting=progress is not None, **values)).encode()


def is_update(request: web.Request) -> bool:
    """Whether it comes from the script of a page that is already shown."""
    return "If-None-Match" in request.headers


class Pages:
    """The handlers of the addresses that a person opens."""

    def __init__(self, catalog: Catalog, place: str) -> None:
        self._catalog, self._place = catalog, place
        self.jobs = BackgroundJobs()
        self.indexing: set[ViewedRun] = set()

    async def runs(self, request: web.Request) -> web.Response:
        """The list of runs."""
        catalog, find, picked = self._catalog, request.query.get("find", ""), request.query.getall("pick", [])
        job = self.jobs.ask("plans", catalog.read_plans)
        await job.wait(_WAIT_FOR_NEWER if catalog.is_read else _WAIT_FOR_FIRST)
        if job.error:
            raise job.error
        if not catalog.is_read:
            message = "Reading the runs' plans: {:,} of {:,}".format(*catalog.progress)
            return html(request, notice("Runs", message, catalog.progress))
        start = int(text) if (text := request.query.get("from", "")).isdecimal() and len(text) < 10 else 0

        def found() -> list[ListedRun]:
            runs = (run for run in catalog.listed() if run.holds(find) or run.key in picked)
            return sorted(runs, key=lambda run: run.key not in picked)

        def link(first: int) -> str:
            return "/?" + urlencode({"find": find, "pick": picked, "from": max(first, 0)}, doseq=True)

        shown = found()[start : start + _LISTED]
        scoring = self.jobs.ask(tuple(run.key for run in shown), lambda: catalog.score(shown))
        await scoring.wait(_WAIT_FOR_NEWER)
        total, runs = len(listed := found()), listed[start : start + _LISTED]
        page = fill(
            "catalog.html",
            served=True,
            place=self._place,
            find=find,
            picked=picked,
            runs=runs,
            axis=Axis.around(end for run in runs for agent in run.agents for end in agent.interval or ()),
            range=f"{start + 1:,}\u2013{start + len(runs):,} of {total:,}" if runs else "",
            earlier=start and link(start - _LISTED),
            later=start + _LISTED < total and link(start + _LISTED),
        )
        return html(request, "".join(page).encode())

    async def report(self, request: web.Request) -> web.Response:
        """One run's report, alone or against a baseline."""
        query = {name: request.query.get(name, "") for name in ("by", "baseline", "baselineAgent")}
        query["run"] = request.match_info["run"]

        def draw(sides: list[Side], summaries: list[ReportSummary]) -> Iterable[str]:
            run = sides[0].run
            summary = summarize(run, [query["by"]]) if query["by"] else summaries[0]
            if len(sides) > 1 or query["baselineAgent"]:
                summary.comparisons = compare(run, sides[-1].run, query["baselineAgent"] or None)
            return report_page(sides, summary, query=query)

        return await self._drawn(request, [query["run"], *filter(None, [query["baseline"]])], query, draw)

    async def several(self, request: web.Request) -> web.Response:
        """The table of models and the curve, for the runs that were chosen."""
        keys, tag = list(dict.fromkeys(request.query.getall("run", []))), request.query.get("checkpointTag")
        if len(keys) < 2:
            raise RollyardError("choose two or more runs to chart")

        def draw(sides: list[Side], summaries: list[ReportSummary]) -> Iterable[str]:
            runs = sorted(
                zip((side.run.plan for side in sides), summaries, strict=True), key=lambda r: r[0].created
            )
            return runs_page(summarize_runs(runs, tag), {side.run.uri: side.url or "" for side in sides})

        return await self._drawn(request, keys, ["several", tag], draw)

    async def pair(self, request: web.Request) -> web.Response:
        """Leads to the later of two runs, with the earlier as its baseline."""
        if len(keys := request.query.getall("run", [])) != 2:
            raise RollyardError(f"choose exactly two runs to compare task by task, not {len(keys)}")
        older, newer = sorted(
            [await self._catalog.run(key) for key in keys], key=lambda run: run.plan.created
        )
        query, theirs = {"baseline": older.place.key}, [agent.name for agent in older.plan.agents]
        if len(theirs) > 1 and not any(agent.name in theirs for agent in newer.plan.agents):
            query["baselineAgent"] = theirs[0]
        raise web.HTTPSeeOther(f"{newer.place.url}?{urlencode(query)}")

    async def _drawn(
        self, request: web.Request, keys: Sequence[str], shape: object, draw: _Draw
    ) -> web.Response:
        runs = [await self._catalog.run(key) for key in dict.fromkeys(keys)]
        places = [(run.place.key, run.place.uri) for run in runs]
        name = "page-" + hashlib.sha256(codec.encode([fingerprint(), places, shape])).hexdigest()
        job = self.jobs.ask(name, lambda: self._update(name, runs, draw))
        await job.wait(_WAIT_FOR_NEWER if runs[0].index.note(f"{name}-of") else _WAIT_FOR_FIRST)
        page = runs[0].index.note(name)
        if job.error and (page is None or is_update(request)):
            raise job.error
        if page is None:
            done, total = (sum(run.progress[part] for run in runs) for part in (0, 1))
            doing = f"Indexing: {done:,} of {total:,} results" if done < total else "Working out the scores"
            page = notice(runs[0].plan.name, doing if total else "Listing the rollouts", (done, total))
        return html(request, page)

    async def _update(self, name: str, runs: Sequence[ViewedRun], draw: _Draw) -> None:
        for run in runs:
            self.indexing.add(run)
            try:
                await run.refresh()
            finally:
                self.indexing.discard(run)
        state = [(run.path.name, run.index.revision, run.running) for run in runs]
        stamp, index = hashlib.sha256(codec.encode(state)).digest(), runs[0].index
        if index.note(f"{name}-of") != stamp:
            page, summaries = await asyncio.to_thread(_draw, runs, draw)
            index.put_note(name, page)
            index.put_note(f"{name}-of", stamp)
            for run, summary, (_, revision, _) in zip(runs, summaries, state, strict=True):
                self._catalog.remember(run, summary, revision)


def _draw(runs: Sequence[ViewedRun], draw: _Draw) -> tuple[bytes, list[ReportSummary]]:
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(run.side()) for run in runs]
        summaries = [summarize(side.run) for side in sides]
        return b"".join(piece.encode() for piece in draw(sides, summaries)), summaries
