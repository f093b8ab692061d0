"""`wiremend run`: starts a coding agent that is pointed at the proxy."""
