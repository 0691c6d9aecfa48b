"""Chest radiograph triage: predict the appearance, or refer to a radiologist."""

NOTICE = (
    "Describes the radiograph's appearance and is not a diagnosis; normal does not exclude "
    "other disease. Not a cleared medical device."
)
