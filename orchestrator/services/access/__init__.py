"""Tokens, logging in, and the audit trail."""
