"""`cxr-triage submit`: send files, folders and zips to a running service as one batch."""

import json
import os
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage.cli._results import find_files, print_table
from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.batches.client import BatchClient, Json

app = typer.Typer()

POLL_SECONDS = 0.2
COUNTS = ("judged", "skipped", "failed", "cancelled")


@app.command()
def submit(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", exists=True, help="Files, folders or zips.")
    ],
    key: Annotated[str, typer.Option(envvar="CXR_TRIAGE_API_KEY", help="From `keys create`.")],
    url: Annotated[
        str, typer.Option(envvar="CXR_TRIAGE_URL", help="The service.")
    ] = "http://127.0.0.1:8000",
    as_json: Annotated[bool, typer.Option("--json", help="One JSON line a file.")] = False,
    csv: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the results to this file.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Or print the batch's id once it is stored.")] = True,
    ca_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Trust these for https.")
    ] = None,
) -> None:
    """Send radiographs to a running service. Exits 1 if a file failed. Ctrl-C cancels."""
    from cxr_triage.batches.client import BatchClient

    if csv and not wait:
        raise typer.BadParameter("--no-wait gives no results to write.", param_hint="--csv")
    if csv and not os.access(csv.parent, os.W_OK):
        raise typer.BadParameter(f"Cannot write in {csv.parent}.", param_hint="--csv")
    files, unreadable = _gather(paths)
    with closing(BatchClient(url, key, ca_file)) as client:
        client.check()
        batch = _send(client, files)
        if wait:
            batch = _follow(client, batch)
            _print_results(client, batch, as_json)
            if csv:
                csv.touch(mode=0o600)
                csv.write_bytes(client.get_csv(batch["id"]))
        else:
            typer.echo(json.dumps(batch) if as_json else batch["id"])
    raise typer.Exit(int(bool(unreadable or batch["failed"] or batch["cancelled"])))


def _gather(paths: list[Path]) -> tuple[list[tuple[Path, str]], int]:
    """Each file with its name below the path given, and how many cannot be read."""
    files, unreadable = [], 0
    for path in paths:
        for file in find_files(path):
            if file.is_file() and os.access(file, os.R_OK):
                files.append((file, Path(path.resolve().name, file.relative_to(path)).as_posix()))
            else:
                typer.echo(f"Left out, as it cannot be read: {str(file)!r}", err=True)
                unreadable += 1
    if not files:
        raise CxrTriageError("no_files", "The folders hold no files.")
    return files, unreadable


def _send(client: BatchClient, files: list[tuple[Path, str]]) -> Json:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("Sending", total=sum(path.stat().st_size for path, _ in files))
        return client.send(files, lambda sent: bar.update(task, completed=sent))


def _follow(client: BatchClient, batch: Json) -> Json:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    typer.echo(f"Batch {batch['id']}", err=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    try:
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task("Judging", total=batch["total"])
            while batch["status"] == "running":
                time.sleep(POLL_SECONDS)
                batch = client.get(batch["id"], limit=0)
                bar.update(task, completed=sum(batch[name] for name in COUNTS))
    except KeyboardInterrupt:
        client.cancel(batch["id"])
    return client.get(batch["id"], limit=0)


def _print_results(client: BatchClient, batch: Json, as_json: bool) -> None:
    files = client.list_files(batch["id"])
    if as_json:
        for file in files:
            # As in `predict --json`, only a failure has the key `error`.
            empty = [name for name in ("error", "skipped") if file[name] is None]
            typer.echo(json.dumps({name: file[name] for name in file if name not in empty}))
    else:
        shown = [file for file in files if file["status"] in ("judged", "failed")]
        print_table(shown, (file["source"] for file in shown))
    counts = ", ".join(f"{batch[name]:,} {name}" for name in COUNTS if batch[name])
    typer.echo(f"Files: {counts}.", err=True)
