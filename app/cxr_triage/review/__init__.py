"""The radiologist's worklist and viewer."""
