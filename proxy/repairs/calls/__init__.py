"""Repairs of calls, whether the engine parsed them or we did: ids, names, arguments."""
