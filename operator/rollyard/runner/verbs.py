"""What a sidecar can ask for. The runner decides nothing: each verb does one thing and reports facts."""

import os
import signal
from collections.abc import Callable

from rollyard.runner import carrying, clearing, kernel, processes, protocol, reading, usage, users, writing
from rollyard.runner.channel import Channel
from rollyard.runner.jobs import Jobs
from rollyard.runner.protocol import Fields, Refusal
from rollyard.runner.spawn import spawn, which
from rollyard.runner.survey import Survey
from rollyard.runner.workspace import WorkspaceVerbs

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Verbs:
    def __init__(self, channel: Channel, jobs: Jobs, env: dict[str, str]) -> None:
        self._channel, self._jobs = channel, jobs
        self._env = {"PATH": _DEFAULT_PATH} | env
        self._workdir, self._shell = os.getcwd(), ""
        self._own_home = users.find_user(str(os.geteuid())).home
        self._users: dict[str, users.User] = {}
        self._mirrors: list[carrying.Mirror] = []
        self._earlier: list[processes.Process] = []
        self._baseline: dict[str, object] = {}
        self._survey: Survey | None = None
        self._paused: list[processes.Process] = []
        self.table: dict[str, Callable[..., Fields | None]] = {
            verb.__name__: verb
            for verb in (
                *(self.configure, self.mark, self.changes, self.inspect, self.start, self.stop, self.kill),
                *(self.put, self.get, self.read, self.reset, self.folders, self.restore),
                *(self.writable, self.measure, self.mirror, self.link),
                *(self.survey, self.compare, self.pause, self.resume, self.idling, self.remove),
                *WorkspaceVerbs(channel).verbs,
            )
        }

    def configure(self, workdir: str | None, env: dict[str, str], owner: str | None) -> Fields:
        self._env |= env
        self._workdir = os.path.realpath(workdir or self._workdir)
        user = self._user(owner)
        writing.make_folders(self._workdir, (user.uid, user.gid) if user else None)
        self._shell = which("bash", self._env) or which("sh", self._env) or which("sh", {}) or ""
        if not self._shell:
            raise Refusal("the image has neither bash nor sh, and tests/test.sh needs one: add a shell to it")
        return {"workdir": self._workdir, "shell": self._shell, "env": self._env}

    def mark(self, users: list[str], excepted: list[int]) -> None:
        """Notes how things stand before the agent, which may go on to rewrite /etc/passwd."""
        for name in users:
            self._user(name)
        table = processes.descendants()
        left = set(processes.families(table, lambda process: process.session in excepted))
        self._earlier = [process for process in table if process not in left]
        self._baseline = self._state()

    def changes(self) -> Fields:
        """What differs from `mark`. It opens no file, so it works under any limits."""
        return {"changed": [name for name, value in self._state().items() if value != self._baseline[name]]}

    def inspect(self) -> Fields:
        """The processes that have come since `mark`, and what the container has used."""
        survivors = self._newcomers()
        return {
            "survivors": len(survivors),
            "names": sorted({process.name for process in survivors})[:10],
            "sessions": sorted({process.session for process in survivors})[:1000],
            "written": usage.bytes_written(),
            **self._jobs.memory.kills(),
        }

    def survey(
        self, env: dict[str, str], user: str | None, tests: str, logs: str, replaced: list[str]
    ) -> None:
        """Notes what decides how tests run for that user, with those variables."""
        env = {"HOME": self._own_home} | self._environment(user, []) | env
        self._survey = Survey(env, self._workdir, tests, logs, replaced)

    def compare(self, named: list[str]) -> Fields:
        """What of that has changed since `survey`. New links into the tests or their logs are removed."""
        if not self._survey:
            raise Refusal("there is no survey to compare with")
        return {"signs": self._survey.compare(named)}

    def pause(self, sessions: list[int]) -> None:
        """Stops every running process but those of the sessions, and their descendants."""
        table = processes.descendants()
        spared = set(processes.families(table, lambda process: process.session in sessions))
        self._paused = [process for process in table if process not in spared and not process.stopped]
        processes.send(self._paused, signal.SIGSTOP)

    def resume(self) -> None:
        """Undoes `pause`. Children go first, so that no parent finds one stopped."""
        processes.send(reversed(self._paused), signal.SIGCONT)
        self._paused = []

    def start(
        self,
        job: int,
        command: list[str],
        env: dict[str, str],
        withheld: list[str],
        user: str | None,
        stdin: str | None,
    ) -> None:
        """Starts a job with `env` over the container's variables, less those that `withheld` matches."""
        account, base = self._user(user), self._environment(user, withheld)
        if not os.path.isdir(self._workdir):  # an agent that removed it is still graded
            clearing.remove(self._workdir)
            writing.make_folders(self._workdir, None)
        source = stdin or os.devnull
        self._jobs.start(
            job,
            lambda out: spawn(command, base | env, account, self._workdir, source, out),
            account.uid if account else None,
        )

    def stop(self, job: int, grace: float, spare_servers: bool) -> None:
        self._jobs.stop(job, grace, spare_servers)

    def idling(self) -> Fields:
        return {"idling": any(map(processes.is_idling, processes.descendants()))}

    def kill(self, everything: bool) -> None:
        """Ends every process, or those that have come since `mark`."""
        if everything:
            self._jobs.kill_all()
            if os.getpid() == 1 and os.path.isdir("/dev/shm"):  # all the containers of a pod share it
                clearing.empty("/dev/shm", tolerant=True)
        else:
            self._jobs.kill(self._newcomers)

    def put(self, destination: str, name: str, user: str | None, chown: str | None, mode: int | None) -> None:
        """The files belong to `chown`, as COPY reads it, or else to `user`."""

        def copy() -> writing.Copy:
            account = self._user(user)
            owner = users.find_owner(chown) if chown else (account.uid, account.gid) if account else None
            return writing.Copy(destination, name, owner, mode)

        self._receive(copy)

    def restore(self, destination: str) -> None:
        self._receive(lambda: writing.Restore(destination))

    def folders(self, shared: list[str], others: list[str]) -> Fields:
        """Makes those that are missing, and opens the `shared` to all. Names those that need a volume."""
        return {"volumes": clearing.provide(shared, others)}

    def mirror(self, destination: str) -> None:
        self._mirrors.append(carrying.Mirror(destination))
        self._receive(lambda: self._mirrors[-1])

    def link(self) -> None:
        """Completes the mirrors with their links."""
        while self._mirrors:
            self._mirrors.pop(0).add_links()

    def get(
        self,
        source: str,
        exclude: list[str],
        max_bytes: int,
        max_entries: int,
        links: bool,
        follow: bool = False,
    ) -> Fields:
        """With `follow`, a source that is a link to a folder stands for that folder."""
        walk = reading.Walk(
            reading.behind_link(source) if follow else source, exclude, max_bytes, max_entries, links
        )
        for frame in walk:
            self._channel.send(*frame)
        return {
            "notes": walk.notes,
            "omitted": walk.omitted,
            "overflowed": walk.overflowed,
            "found": os.path.lexists(source),
        }

    def measure(self, source: str, exclude: list[str], max_bytes: int, max_entries: int) -> Fields:
        """How much of its limits a `get` would use."""
        walk = reading.Walk(reading.behind_link(source), exclude, max_bytes, max_entries, contents=False)
        for _ in walk:
            pass
        used = {"bytes": max_bytes - walk.bytes_left, "entries": max_entries - walk.entries_left}
        return used | {"overflowed": walk.overflowed}

    def read(self, path: str, limit: int) -> Fields:
        try:
            with open(reading.open_regular(path), "rb") as file:
                return {"data": (file.read(limit) or b"").hex()}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (PermissionError, Refusal) as error:
            return {"problem": getattr(error, "strerror", None) or str(error)}

    def writable(self, path: str) -> Fields:
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        return {"writable": os.access(path, os.W_OK)}

    def reset(self, folder: str, only: list[str] | None) -> Fields:
        names = clearing.reset(folder, only)
        return {"found": [name for name in only or () if name in names]}

    def remove(self, path: str) -> None:
        clearing.remove(path, tolerant=True)

    def _receive(self, writer: Callable[[], writing.Copy]) -> None:
        self._channel.pass_incoming(lambda frames: writer().write(frames))

    def _user(self, name: str | None) -> users.User | None:
        """None is the runner's own. Docker looks one up for each command. One that has gone is as it was."""
        if name is None:
            return None
        try:
            if name not in self._users or os.geteuid() == 0:
                self._users[name] = users.find_user(name)
        except Refusal:
            if name not in self._users:
                raise
        if os.geteuid() == 0:
            return self._users[name]
        if self._users[name].uid != os.geteuid():
            raise Refusal(f"cannot switch to the user {name!r}, since the sandbox does not run as root")
        return None

    def _environment(self, user: str | None, withheld: list[str]) -> dict[str, str]:
        account, env = self._user(user), protocol.without(self._env, withheld)
        if account and env.get("HOME", self._own_home) == self._own_home:
            return env | {"HOME": account.home}
        return env

    def _newcomers(self) -> list[processes.Process]:
        """All but what ENTRYPOINT started, earlier or since."""
        table = processes.descendants()
        sessions = {process.session for process in self._earlier}
        earlier = set(processes.families(table, lambda process: process.session in sessions))
        return [process for process in table if process not in earlier]

    def _state(self) -> dict[str, object]:
        try:
            status = os.stat(self._shell)
            shell = (status.st_size, status.st_mode, status.st_ctime_ns)
        except OSError:
            shell = None
        return {"limits": kernel.inheritance(), "shell": shell}


def answer(verbs: Verbs, request: bytes) -> Fields:
    arguments = protocol.decode(request)
    try:
        return verbs.table[arguments.pop("verb")](**arguments) or {}
    except Refusal as error:
        return {"error": str(error)}
    except OSError as error:
        return {"error": f"{str(error.filename)[:300]}: {error.strerror}" if error.filename else str(error)}
    except RecursionError:
        return {"error": "folders are nested too deeply"}
