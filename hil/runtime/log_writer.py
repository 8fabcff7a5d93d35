"""Write log rows on a separate thread, so that a slow disk cannot delay a tick."""

import queue
import threading

from hil.errors import HostFailure
from hil.storage.run_format import LogRow, TransitRow
from hil.storage.run_writer import RunWriter

_MAX_QUEUED_ROW_COUNT = 10_000
_DRAIN_TIMEOUT = 10.0  # s


class AsyncLogWriter:
    def __init__(self, writer: RunWriter, *, is_threaded: bool) -> None:
        """Without `is_threaded`, write synchronously.

        That is for virtual time, where no tick can be late and the loop would overflow the queue.
        """
        self._writer = writer
        self._error_message = ""
        self._row_queue: queue.SimpleQueue[LogRow | TransitRow | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        if is_threaded:
            self._thread = threading.Thread(target=self._consume_queue, name="log-writer", daemon=True)
            self._thread.start()

    def enqueue_row(self, row: LogRow | TransitRow) -> None:
        if self._thread is None:
            self._write_row(row)
        elif self._row_queue.qsize() < _MAX_QUEUED_ROW_COUNT:
            self._row_queue.put(row)
        else:
            self._error_message = f"the write queue is full ({_MAX_QUEUED_ROW_COUNT} rows)"

    def raise_if_failed(self) -> None:
        if self._error_message:
            raise HostFailure(
                f"the log in {self._writer.run_directory} cannot be written: {self._error_message}"
            )

    def drain_queue(self) -> None:
        if self._thread:
            self._row_queue.put(None)
            self._thread.join(_DRAIN_TIMEOUT)
            if self._thread.is_alive():
                self._error_message = f"the queued rows were not written within {_DRAIN_TIMEOUT:g} s"

    def _consume_queue(self) -> None:
        while row := self._row_queue.get():
            self._write_row(row)

    def _write_row(self, row: LogRow | TransitRow) -> None:
        try:
            if not self._error_message:
                self._writer.write_row(row)
                self._writer.require_log_file()
        except Exception as error:  # on the writer's thread, any error would otherwise go unnoticed
            self._error_message = getattr(error, "strerror", None) or repr(error)
