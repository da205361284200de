"""Lets an agent of any dialect use an engine that gives token ids only for Chat Completions."""
