"""What an archive's status for one instance means (PS3.4 B.2.3; PS3.18 I.2.2 for STOW-RS)."""

from cxr_triage.pacs.outbound.errors import PeerError, RefusedError

SUCCESS, WARNING, PROCESSING_FAILURE, DUPLICATE = 0x0000, 0x0001, 0x0110, 0x0111


class PartlyRefusedError(RefusedError):
    """The message's other object may be in the archive."""

    may_have_arrived = True


def check_status(address: str, status: int, comment: str = "") -> None:
    # A duplicate is our own earlier attempt, whose answer was lost.
    if status in (SUCCESS, WARNING, DUPLICATE) or status >> 12 == 0xB:
        return
    if status >> 8 == 0xA7 or status == PROCESSING_FAILURE:
        message = f"{address} cannot store it at present (status {status:04X})."
        raise PeerError("out_of_resources", message, comment)
    raise PartlyRefusedError("refused", f"{address} refused it (status {status:04X}).", comment)
