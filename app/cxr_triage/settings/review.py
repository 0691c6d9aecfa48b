from pydantic import BaseModel, Field


class ReviewSettings(BaseModel):
    blind_share: float = Field(default=0.05, ge=0, le=1)
    claim_seconds: float = Field(default=300, gt=0, le=86_400)
