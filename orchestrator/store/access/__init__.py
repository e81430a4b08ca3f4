"""Tokens, browser sessions and the audit trail."""
