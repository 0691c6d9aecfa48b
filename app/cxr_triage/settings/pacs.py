from pydantic import BaseModel


class PacsSettings(BaseModel):
    pass
