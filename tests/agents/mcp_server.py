"""An MCP server on standard input and output, with one tool."""

import json
import sys

TOOL = {
    "annotations": {"readOnlyHint": True},
    "name": "tide",
    "description": "Tell the tide in a port.",
    "inputSchema": {"type": "object", "properties": {"port": {"type": "string"}}},
}

for line in sys.stdin:
    message = json.loads(line)
    given = message.get("params") or {}
    results = {
        "initialize": {
            "protocolVersion": given.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "sea", "version": "1"},
        },
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": f"High tide in {given.get('arguments', {}).get('port')}"}]},
    }
    if "id" in message:
        print(
            json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results.get(message["method"], {})}),
            flush=True,
        )
