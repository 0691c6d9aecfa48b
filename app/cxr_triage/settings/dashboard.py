from zoneinfo import ZoneInfo

from pydantic import BaseModel


class DashboardSettings(BaseModel):
    # Where the site's days begin and end.
    time_zone: ZoneInfo = ZoneInfo("UTC")
