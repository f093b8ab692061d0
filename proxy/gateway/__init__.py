"""The aiohttp layer: admit, validate, route, forward, report. It owns all sockets and clocks."""
