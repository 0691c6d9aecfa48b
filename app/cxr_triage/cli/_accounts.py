"""What `users` and `keys` share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

ACTOR = "cli"


@contextmanager
def transaction() -> Iterator[Session]:
    from cxr_triage.database import open_database
    from cxr_triage.settings import load_settings

    with closing(open_database(load_settings())) as database:
        # The default folder is relative, so say which database this is.
        typer.echo(f"Database: {database.url.set(query={})}", err=True)
        with database.writing() as session:
            yield session


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None)
    for row in rows:
        table.add_row(
            *(f"{v:%Y-%m-%d %H:%M}" if isinstance(v, datetime) else str(v or "") for v in row)
        )
    Console(markup=False, emoji=False).print(table)
