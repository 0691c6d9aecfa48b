"""Who may do what, and the audit trail of what they did."""
