from pydantic import BaseModel


class ReviewSettings(BaseModel):
    pass
