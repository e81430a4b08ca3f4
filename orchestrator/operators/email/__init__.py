"""Sending email: `EmailOperator`, `send_email`, and the alerts of failed tasks."""
