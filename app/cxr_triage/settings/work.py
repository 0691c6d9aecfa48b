from pydantic import BaseModel


class WorkSettings(BaseModel):
    pass
