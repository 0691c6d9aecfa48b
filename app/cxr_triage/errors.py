"""The base of every error that a user is meant to read."""


class CxrTriageError(Exception):
    """A failure with a stable `code`, the same in the CLI and in an HTTP problem document.

    `message` names the cause and holds no patient data, so it is safe to log.
    """

    status = 422

    def __init__(self, code: str, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        if status is not None:
            self.status = status
