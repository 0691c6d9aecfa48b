from typing import Annotated

from pydantic import BaseModel, Field

Points = Annotated[float, Field(gt=0, lt=100)]


class ModelSettings(BaseModel):
    # How much worse than the serving bundle a candidate may be, in percentage points.
    margin_diseased_predicted_normal: Points = 1
    margin_abnormal_predicted_normal: Points = 2
    margin_wrong_among_predicted: Points = 2
    margin_accuracy: Points = 2
    margin_predicted: Points = 5
