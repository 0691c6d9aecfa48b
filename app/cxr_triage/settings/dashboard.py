from zoneinfo import ZoneInfo

from pydantic import BaseModel


class DashboardSettings(BaseModel):
    # Where the site's days begin and end. Unset, it stays what it last was; at first, UTC.
    time_zone: ZoneInfo | None = None
