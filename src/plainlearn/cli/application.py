"""What every command has in common: the reading flags, ``--json``, and one-line errors."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any, TypeVar

import typer

from plainlearn.cli import options, process

F = TypeVar("F", bound=Callable[..., Any])

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def plainlearn(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Machine learning on tables. To see it work, run: plainlearn compare"""
    if version:
        from importlib import metadata

        print(f"plainlearn {metadata.version('plainlearn')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def command(function: F) -> F:
    """Make a command of a function that takes a ``Session`` and returns a ``Result``.

    The command gets ``--json``, and also the reading flags if the function takes ``**reading``.
    """
    _, *parameters = inspect.signature(function).parameters.values()
    shared = {"as_json": (options.Json, False)}
    if parameters and parameters[-1].kind is inspect.Parameter.VAR_KEYWORD:
        parameters.pop()
        shared |= {name: (flag, None) for name, flag in options.READING.items()}  # type: ignore[misc]
    for name, (flag, default) in shared.items():
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=flag))

    @wraps(function)
    def run(as_json: bool, **arguments: Any) -> None:
        from plainlearn.cli.session import Session

        process.imports_are_done()
        with Session(as_json) as session:
            result = function(session, **arguments)
        session.show(result)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command()(run)
    return function


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a failure, 2 for a mistyped command."""
    if arguments is None:
        with process.whole_process():
            return main(sys.argv[1:])
    try:
        status = app(arguments, prog_name="plainlearn", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("PLAINLEARN_DEBUG"):
            raise
        return _fail(_cause(error), 1)
    return status or 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table. Try fewer rows, or --drop columns."
    return f"{type(error).__name__}: {error} (PLAINLEARN_DEBUG=1 shows where.)"


def _fail(message: str, status: int) -> int:
    from plainlearn.evaluate.display import printable

    print(f"Error: {printable(' '.join(message.split()))}", file=sys.stderr)
    return status
