"""The ways to get past a failed attempt.

Each recovery looks at the outcomes of the present try, and returns the adjustments for the next send, or None.
"""
