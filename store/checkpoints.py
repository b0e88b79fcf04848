"""LangGraph's SQLite saver, on the connection that everything else uses."""

from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from .database import Database


class Checkpointer(SqliteSaver):
    """Serves async graphs by direct calls.

    LangGraph's async saver needs a second connection, and holds its write lock across awaits.
    A reply being stored meanwhile would block the event loop on that lock for good.
    """

    def __init__(self, database: Database) -> None:
        # By default, loading a checkpoint imports and calls whatever it names.
        super().__init__(database, serde=JsonPlusSerializer(allowed_msgpack_modules=None))

    async def aget_tuple(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_tuple(*args, **kwargs)

    async def aput(self, *args: Any, **kwargs: Any) -> Any:
        return self.put(*args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        self.put_writes(*args, **kwargs)

    def delete_threads(self, prefix: str) -> None:
        with self.cursor() as cursor:
            threads = cursor.execute(
                "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id GLOB ?", (f"{prefix}*",)
            ).fetchall()
        for (thread,) in threads:
            self.delete_thread(thread)
