"""Sockets and clocks: `server` faces the clients, `upstream` the engines, and `inspector` the operator."""
