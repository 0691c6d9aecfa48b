"""Results as DICOM objects in the source study, and the two ways to store them."""
