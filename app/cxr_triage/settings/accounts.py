from pydantic import BaseModel


class AccountSettings(BaseModel):
    pass
