"""What all HTTP routes share: problem documents, body limits and the request log."""
