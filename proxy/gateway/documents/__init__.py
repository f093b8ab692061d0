"""Turns PDFs into text, each in a process of its own."""
