"""Results out: DICOM, FHIR, HL7 and webhooks."""
