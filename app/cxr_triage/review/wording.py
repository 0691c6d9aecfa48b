"""What the pages call the record's codes. Templates and scripts share this one table."""

WORDS = {
    "labels": {
        "normal": "Normal",
        "pneumonia": "Pneumonia",
        "covid19": "COVID-19",
        "other": "Other abnormality",
        "unreadable": "Unreadable",
    },
    "follow_ups": {"lateral_view": "Lateral view", "ct": "CT"},
    "causes": {
        "referred": "Referred",
        "blind_sample": "Blind read",
        "second_opinion": "Second opinion",
        "identity_conflict": "Identity conflict",
        "after_final": "Came after the final report",
        "second_read": "Second read",
    },
    "doors": {
        "cstore": "C-STORE",
        "stow": "STOW-RS",
        "fetch": "Fetched",
        "upload": "Upload",
        "batch": "Batch",
        "api": "API",
    },
}
