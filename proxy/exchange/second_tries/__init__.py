"""Asks the model again after a turn that is of no use, and takes from it only the act that it first meant.

`faults` judges a turn, `asking` says how to ask again, and `cures` what may be taken from the new answer.
"""
