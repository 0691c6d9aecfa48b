"""Groups and similar cases as the API gives them."""

from pydantic import BaseModel, Field

from cxr_triage import NOTICE
from cxr_triage.cases.schemas import ModelView, ReviewLabel, View
from cxr_triage.triage import Label

MAX_NAME_LENGTH = 80


class GroupView(View):
    id: int = Field(description="A new fit gives new ids.")
    leaning: Label = Field(description="What the model leans to on the group's cases.")
    number: int = Field(description="From 1, within the leaning.")
    name: str | None = Field(description="Null until a radiologist has named it.")
    verdicts: dict[ReviewLabel, int] = Field(description="Of the cases that it was fitted on.")


class Example(BaseModel):
    id: str
    verdict: ReviewLabel
    view_position: str | None


class SimilarCase(Example):
    likeness: float = Field(description="From -1 to 1. It ranks cases, and is not a probability.")


class Similar(BaseModel):
    model: ModelView = Field(description="The bundle that serves now, which may not be the case's.")
    group: GroupView | None = Field(description="Null if its leaning has no groups.")
    items: list[SimilarCase] = Field(description="The most alike first, each of another patient.")
    notice: str = NOTICE


class Naming(BaseModel, extra="forbid", str_strip_whitespace=True):
    name: str = Field(max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f\x7f]*$")
    # The name that the page showed, so that one reader does not undo another's unawares.
    was: str = Field(max_length=MAX_NAME_LENGTH)
