"""An upload that has questions of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from cautio.client.core import Client, Job


class Stored:
    """Other keywords are the request's fields, where an upload stands for its id."""

    path: ClassVar[str]

    def __init__(self, client: Client, description: Any) -> None:
        self._client, self.description = client, description
        self.id: str = description["id"]

    def ask(self, question: str, **fields: Any) -> Any:
        """Any question, by the last part of its path."""
        return self._client.ask(f"{self.path}/{self.id}/{question}", None, **fields)

    def submit(self, question: str, **fields: Any) -> Job:
        return self._client.submit(f"{self.path}/{self.id}/{question}", None, **fields)

    def delete(self) -> None:
        self._client.call("DELETE", f"/{self.path}/{self.id}")
