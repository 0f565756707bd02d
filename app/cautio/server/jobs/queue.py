"""The queue of tasks. A task starts a job or, for a batch, answers one part of it."""

from typing import Any

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from cautio.server.store.database import is_postgres, storage_errors
from cautio.server.store.jobs import Job
from cautio.server.store.store import Store

APPLICATION, QUEUE, WORKFLOW = "cautio", "tasks", "task"
# Tasks hold only ids, so any release can run any other's. Changing this would strand them.
VERSION = "1"
START = -1
LIVE = ["ENQUEUED", "PENDING"]


class Queue:
    """The store is the record of every job. This only says who works on what."""

    def __init__(self, store: Store) -> None:
        self.url = f"sqlite:///{store.jobs.folder.parent / 'queue.db'}"
        if is_postgres(store.engine):
            self.url = store.engine.url.render_as_string(hide_password=False)
        DBOS.migrate(self.url)
        self._client = DBOSClient(
            system_database_url=self.url,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def close(self) -> None:
        self._client.destroy()

    @storage_errors()
    def add(self, job: Job, part: int = START) -> None:
        """Adding a task twice does nothing. Early parts go first, so that batches take turns."""
        self._client.enqueue(
            {
                "workflow_name": WORKFLOW,
                "queue_name": QUEUE,
                "workflow_id": f"{job.id}/{job.attempts}/{part}",
                "queue_partition_key": job.owner,
                "app_version": VERSION,
                "priority": part + 2,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            job.id,
            part,
        )

    def has(self, job: str, statuses: list[str] | None = None) -> bool:
        return bool(self._tasks(workflow_id_prefix=job, status=statuses, limit=1))

    def busy_workers(self) -> set[str]:
        return {task.executor_id for task in self._tasks(status="PENDING")}

    @storage_errors()
    def drop(self, job: str) -> None:
        """Forget a job's tasks, except running ones: they see the job's end themselves."""
        tasks = self._tasks(workflow_id_prefix=job)
        self._client.delete_workflows([t.workflow_id for t in tasks if t.status != "PENDING"])

    @storage_errors()
    def _tasks(self, **filters: Any) -> list[Any]:
        return self._client.list_workflows(load_input=False, load_output=False, **filters)
