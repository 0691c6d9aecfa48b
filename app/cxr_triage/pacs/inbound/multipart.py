"""A `multipart/related` body of DICOM files (RFC 2387), taken apart as it arrives."""

from collections import deque

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.inbound.instances import InstanceBuffer

MEDIA_TYPE = 'multipart/related; type="application/dicom"'
# A study of thin-slice CT, which an archive may send whole, has a few thousand.
MAX_INSTANCES = 20_000


class PartReader:
    """Feed it the body in pieces, and take each complete part from `ready`."""

    def __init__(self, content_type: str) -> None:
        media_type, options = parse_options_header(content_type)
        part_type = parse_options_header(options.get(b"type", b"application/dicom"))[0]
        if (media_type.strip(), part_type.strip()) != (b"multipart/related", b"application/dicom"):
            message = f"The body's Content-Type must be {MEDIA_TYPE}; boundary=..."
            raise CxrTriageError("unsupported_media_type", message, status=415)
        if not options.get(b"boundary"):
            raise _invalid("its Content-Type names no boundary")
        self.ready: deque[bytes] = deque()
        self.finished = False
        self._count = 0
        self._part = InstanceBuffer()
        try:
            # A part's own headers are passed over: a DICOM file says what it is.
            self._parser = MultipartParser(
                options[b"boundary"],
                {"on_part_data": self._add, "on_part_end": self._end_part, "on_end": self._end},
            )
        except FormParserError:
            raise _invalid("its boundary is not a valid one") from None

    def feed(self, piece: bytes) -> None:
        """An empty piece says that the body is over."""
        if not piece and not self.finished:
            raise _invalid("it ends without the closing boundary that its Content-Type names")
        try:
            self._parser.write(piece)
        except FormParserError:
            raise _invalid(f"the boundary or headers of part {self._count + 1} are wrong") from None

    def _add(self, data: bytes, start: int, end: int) -> None:
        self._part.add(memoryview(data)[start:end])

    def _end_part(self) -> None:
        self._count += 1
        if self._count > MAX_INSTANCES:
            message = f"The body holds more than the limit of {MAX_INSTANCES:,} instances."
            raise CxrTriageError("too_many_instances", message, status=413)
        self.ready.append(self._part.getvalue())
        self._part = InstanceBuffer()

    def _end(self) -> None:
        self.finished = True


def _invalid(cause: str) -> CxrTriageError:
    return CxrTriageError("invalid_multipart", f"The body is malformed: {cause}.", status=400)
