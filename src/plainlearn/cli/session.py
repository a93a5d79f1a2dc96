"""One run of a command: progress on stderr while it works, then its result on stdout."""

import io
import json
import sys
import warnings
from contextlib import ExitStack
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from plainlearn.core.files import check_output
from plainlearn.core.kernels import on_first_compile
from plainlearn.evaluate.display import Block, Notes, Result, as_text, messages, plain, printable
from plainlearn.evaluate.inputs.sources import paths_of
from plainlearn.evaluate.scheduler import on_cluster

QUIET_SECONDS = 5  # without a terminal, progress is one line this often


class Session:
    """Everything a command prints goes through here."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._closing_lines: list[Block] = []
        self._facts: dict[str, Any] = {}
        self._is_stdout_taken = False
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # an old console lacks most scripts
                stream.reconfigure(errors="backslashreplace")
        self._stderr = Console(stderr=True)
        self._bar = Progress(
            TimeElapsedColumn(),
            BarColumn(20),
            TextColumn("{task.description}", markup=False),
            console=self._stderr,
            transient=True,
            redirect_stdout=False,
            disable=not self._stderr.is_terminal,
        )
        self._task = self._bar.add_task("", total=None)
        self._last_line = self._bar.get_time()

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._warnings = self._exits.enter_context(warnings.catch_warnings(record=True))
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def start(self, description: str, scheduler: str | None = None) -> None:
        """Begin work that runs models, here or on a cluster. It may wait for the compiler."""
        self._exits.enter_context(on_cluster(scheduler))
        notice = "Compiling models on their first use. Later runs start at once."
        self._exits.enter_context(on_first_compile(lambda: self._stderr.print(notice, style="dim")))
        if not self._bar.disable:
            self._exits.enter_context(self._bar)
        self.progress(description)

    def progress(self, description: str, share: float | None = None) -> None:
        """Say what is being done, and what share of all the work is behind us."""
        total = None if share is None else 1
        self._bar.update(
            self._task, description=printable(description), total=total, completed=share
        )
        if self._bar.disable and self._bar.get_time() - self._last_line > QUIET_SECONDS:
            self._last_line = self._bar.get_time()
            done = "" if share is None else f"{share:.0%} "
            print(done + printable(description), file=sys.stderr, flush=True)

    def will_write(self, path: str | None, *inputs: str | None, is_csv: bool = False) -> None:
        """Refuse a bad output path now, rather than after the work."""
        if path == "-":
            if self.as_json or not is_csv:
                raise ValueError("Name a file to write: standard output is taken by the result.")
            if sys.stdout.isatty():  # CSV keeps the cells' control codes, and may be endless
                raise ValueError("Name a file with --out, or pipe the rows to another program.")
            self._is_stdout_taken = True
        elif path is not None:
            check_output(path, paths_of(*("/dev/stdin" if one == "-" else one for one in inputs)))

    def tell(self, sentence: str, **facts: Any) -> None:
        """Add a last sentence to the result, or ``facts`` to its JSON."""
        self._closing_lines.append(sentence)
        self._facts |= facts

    def show(self, result: Result) -> None:
        """Print the result, with any warnings that the work raised."""
        raised = messages(self._warnings)
        if self.as_json:
            facts = result.to_dict() | plain(self._facts)
            facts["notes"] = facts.get("notes", []) + raised
            print(json.dumps(facts, indent=2, allow_nan=False))
            return
        console = Console(stderr=self._is_stdout_taken)
        text = as_text([*result.blocks(), Notes(raised), *self._closing_lines], console)
        print(text, file=console.file)
