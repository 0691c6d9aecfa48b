"""Rows as a CSV download in which no text can become a spreadsheet's formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from urllib.parse import quote

from starlette.responses import StreamingResponse

CHUNK_CHARACTERS = 2**16

# Where the list separator is a semicolon, Excel starts a new cell or row at these characters even
# inside our quotes. It also reads the full-width forms of the signs.
_BEFORE_FORMULA = re.compile(
    r'(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|["\0])*+[-=+@\uff0d\uff1d\uff0b\uff20])'
)


def csv_response(
    file_name: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> StreamingResponse:
    """Stream the rows. Numbers stay numbers, None is an empty cell, and times are ISO 8601.

    `rows` is read on worker threads after the endpoint returns, so a generator should open a
    short database session for each page that it reads.
    """
    headers = {"Content-Disposition": f'attachment; filename="{quote(file_name)}"'}
    return StreamingResponse(write_csv(header, rows), headers=headers, media_type="text/csv")


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    buffer = io.StringIO()
    buffer.write("\ufeff")  # Without the mark, Excel takes UTF-8 for the system's code page.
    writer = csv.writer(buffer)
    writer.writerow(map(_cell, header))
    for row in rows:
        writer.writerow(map(_cell, row))
        if buffer.tell() >= CHUNK_CHARACTERS:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return _BEFORE_FORMULA.sub("'", str(value))
