"""Jobs: a row for each, and a folder with its request and its answer."""

import fcntl
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson
from sqlalchemy import ColumnElement, Engine, Row, case, delete, func, insert, select, update

from cautio.data.passes import Record
from cautio.errors import NotFoundError, StorageError, TooManyJobsError
from cautio.server.store.database import jobs, locked, now, require_room, storage_errors
from cautio.server.store.files import sync, written

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
# A job's files. These names are part of the stored format.
REQUEST, ANSWER, PASSES = "request.json", "answer.json", "passes.json"
_SUM = ".crc"

Job = Row[Any]


def part_name(part: int) -> str:
    """A part holds some of a batch's results, with commas between them."""
    return f"part-{part}.json"


def answer_names(job: Job) -> list[str]:
    return [*map(part_name, range(job.parts))] or [ANSWER]


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def _is_whole(path: Path) -> bool:
    """A file that has no checksum must at least be JSON."""
    with suppress(FileNotFoundError, orjson.JSONDecodeError):
        content = path.read_bytes()
        with suppress(FileNotFoundError):
            if stated := path.with_suffix(_SUM).read_bytes():
                return stated == _checksum(content)
        return bool(orjson.loads(b"[%s]" % content))
    return False


@dataclass(frozen=True)
class Jobs:
    """The jobs of one owner or, for a worker, of all."""

    engine: Engine
    folder: Path
    owner: str | None = None
    quota: int | None = None

    @storage_errors()
    def add(self, kind: str, request: bytes, most: int, **audit: str) -> Job:
        """With the `fingerprint` of an audit that is under way, that job is returned instead."""
        id, owner = secrets.token_hex(16), str(self.owner)
        (self.folder / id).mkdir()
        try:
            with written(self.folder / id / REQUEST) as file:
                file.write(request)
            sync(self.folder)
            with locked(self.engine, owner) as connection:
                active = connection.execute(self._select(jobs.c.status.in_(UNFINISHED))).all()
                twins = [job for job in active if job.fingerprint == audit.get("fingerprint", "")]
                if not twins:
                    _require_fewer(len(active), most)
                    require_room(connection, owner, len(request), self.quota)
                    row = {
                        "id": id,
                        "owner": owner,
                        "kind": kind,
                        "bytes": len(request),
                        "quota": self.quota,
                        **audit,
                    }
                    fresh = {"status": "queued", "progress": 0.0, "parts": 0, "deaths": 0}
                    added = insert(jobs).values(**row, **fresh, created=now(self.engine))
                    return connection.execute(added.returning(jobs)).one()
        except Exception as error:
            # After a lost connection the row may have been committed, and then needs its files.
            if not getattr(error, "connection_invalidated", False):
                shutil.rmtree(self.folder / id, ignore_errors=True)
            raise
        shutil.rmtree(self.folder / id)
        return twins[0]

    def get(self, id: str) -> Job:
        found = self.where(jobs.c.id == id) if re.fullmatch(r"[0-9a-f]{32}", id) else []
        if not found:
            raise NotFoundError(
                "No job has this id. GET /v1/jobs lists them; finished ones expire.", field="id"
            )
        return found[0]

    def page(
        self, before: int | None, limit: int, status: Status | None
    ) -> tuple[list[Job], int | None]:
        """Newest first, and where the next page starts."""
        conditions = [jobs.c.position < before] if before is not None else []
        rows = self.where(
            *conditions, *([jobs.c.status == status] if status else []), limit=limit + 1
        )
        return rows[:limit], rows[limit - 1].position if len(rows) > limit else None

    def unfinished(self) -> list[Job]:
        return self.where(jobs.c.status.in_(UNFINISHED))

    def audits(self, **equal: str) -> list[Job]:
        """The latest few with this `fingerprint` or `subject`."""
        return self.where(*(jobs.c[name] == value for name, value in equal.items()), limit=8)

    def passes(self, subject: str, scope: str) -> Record:
        """The audits that jobs have made of these inline rows."""
        found: Record = {}
        for job in self.audits(subject=subject):
            with suppress(OSError):
                found |= orjson.loads(self.path(job.id, PASSES).read_bytes()).get(scope, {})
        return found

    def expired(self, seconds: float) -> list[Job]:
        return self.where(jobs.c.finished < now(self.engine) - seconds, limit=1000)

    @storage_errors()
    def where(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Job]:
        with self.engine.connect() as connection:
            return list(connection.execute(self._select(*conditions).limit(limit)))

    def _select(self, *conditions: ColumnElement[bool]) -> Any:
        owned = [] if self.owner is None else [jobs.c.owner == self.owner]
        return select(jobs).where(*owned, *conditions).order_by(jobs.c.position.desc())

    @storage_errors()
    def counts(self) -> dict[str, int]:
        with self.engine.connect() as connection:
            counted = connection.execute(
                select(jobs.c.status, func.count()).group_by(jobs.c.status)
            )
            return {status: count for status, count in counted}  # noqa: C416

    @storage_errors()
    def change(self, id: str, *conditions: ColumnElement[bool], **values: Any) -> bool:
        """A finished job never changes. Returns whether this one did."""
        unfinished = update(jobs).where(jobs.c.id == id, jobs.c.status.in_(UNFINISHED), *conditions)
        with self.engine.begin() as connection:
            return bool(connection.execute(unfinished.values(**values)).rowcount)

    def start(self, id: str, stage: str) -> bool:
        started = func.coalesce(jobs.c.started, now(self.engine))
        return self.change(id, status="running", stage=stage, started=started)

    def advance(self, id: str, progress: float, **values: Any) -> None:
        """Progress never falls, whatever the order in which workers report."""
        higher = case((jobs.c.progress > progress, jobs.c.progress), else_=progress)
        self.change(id, progress=higher, **values)

    def set_parts(self, id: str, parts: int) -> None:
        """The first to decide is right."""
        self.change(id, jobs.c.parts == 0, parts=parts)

    def finish(self, id: str, status: Status, error: Any = None) -> None:
        is_done = status == "succeeded"
        done = {"progress": 1.0, "bytes": self._size(id)} if is_done else {"error": error}
        self.change(id, status=status, stage=None, finished=now(self.engine), **done)
        if not is_done:
            with storage_errors():
                self._drop_unused(id)

    @storage_errors()
    def _size(self, id: str) -> int:
        with suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in (self.folder / id).glob("*.json"))
        return 0

    @storage_errors()
    def reopened_if_damaged(self, job: Job) -> Job:
        """A succeeded job whose files are missing or damaged does that work again."""
        if job.status != "succeeded":
            return job
        paths = [self.path(job.id, name) for name in answer_names(job)]
        if not (damaged := [path for path in paths if not _is_whole(path)]):
            return job
        for path in damaged:
            path.unlink(missing_ok=True)
        again = update(jobs).where(jobs.c.id == job.id, jobs.c.finished == job.finished)
        with self.engine.begin() as connection:
            size = self._size(job.id)
            connection.execute(again.values(status="queued", progress=0, finished=None, bytes=size))
        return self.get(job.id)

    @storage_errors()
    def request(self, id: str) -> bytes:
        if not _is_whole(path := self.path(id, REQUEST)):
            raise StorageError("The job's request is missing or damaged. Submit it again.")
        return path.read_bytes()

    def path(self, id: str, name: str) -> Path:
        return self.folder / id / name

    @storage_errors()
    def keep(self, job: Job, name: str, content: bytes) -> None:
        """Write one of a job's files. A second run of the same work changes nothing."""
        if self.path(job.id, name).exists():
            return
        # No lock is held while the file is written, so work in progress may pass the quota.
        with self.engine.connect() as connection:
            require_room(connection, job.owner, len(content), self.quota)
        with suppress(FileNotFoundError), written(path := self.path(job.id, name)) as file:
            file.write(content)
            path.with_suffix(_SUM).write_bytes(_checksum(content))
        if not self.change(job.id, bytes=jobs.c.bytes + len(content)):
            self._drop_unused(job.id)

    def _drop_unused(self, id: str) -> None:
        """Nobody can read the parts of a batch that did not succeed."""
        ended = jobs.c.id == id, jobs.c.status.in_(("failed", "cancelled"))
        with suppress(FileNotFoundError):
            if self.where(*ended):
                for part in (self.folder / id).glob("part-*"):
                    part.unlink(missing_ok=True)
                size = self._size(id)
                with self.engine.begin() as connection:
                    connection.execute(update(jobs).where(*ended).values(bytes=size))

    def missing_parts(self, job: Job) -> list[int]:
        with storage_errors():
            names = (
                {path.name for path in (self.folder / job.id).glob("part-*")} if job.parts else ()
            )
        return [part for part in range(job.parts) if part_name(part) not in names]

    @storage_errors()
    def delete(self, job: Job) -> None:
        with locked(self.engine, job.owner) as connection:
            connection.execute(delete(jobs).where(jobs.c.id == job.id))
        self._remove_unless_read(job.id)

    @contextmanager
    def reading(self, id: str) -> Iterator[None]:
        """Keeps a job's files while they are sent, even if it expires or is deleted meanwhile."""
        try:
            with ExitStack() as stack:
                with storage_errors(), suppress(FileNotFoundError):
                    fcntl.flock(
                        stack.enter_context(self.path(id, REQUEST).open("rb")), fcntl.LOCK_SH
                    )
                self.get(id)
                yield
        finally:
            with suppress(StorageError):
                if not self.where(jobs.c.id == id):
                    self._remove_unless_read(id)

    def _remove_unless_read(self, id: str) -> None:
        """Otherwise the last reader does."""
        with suppress(BlockingIOError), ExitStack() as stack:
            with suppress(FileNotFoundError):
                request = stack.enter_context(self.path(id, REQUEST).open("r+b"))
                fcntl.flock(request, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(self.folder / id, ignore_errors=True)


def _require_fewer(unfinished: int, most: int) -> None:
    if unfinished >= most:
        raise TooManyJobsError(
            f"{unfinished} of your jobs are unfinished, and this server allows {most} "
            "(CAUTIO_MAX_JOBS). Wait for one, or cancel it.",
            limit=most,
        )
