"""Scores, exports and reports."""
