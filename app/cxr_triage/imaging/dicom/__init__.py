"""DICOM files. pydicom finds the elements; values are read here, tolerantly and only on demand."""

import logging
import warnings

# pydicom quotes the values that it finds fault with, and those may name a patient.
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
