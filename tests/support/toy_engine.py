"""A process to launch and kill: python toy_engine.py PORT NAME [QUIRK...]. It answers with its name."""

import http.server
import json
import signal
import subprocess
import sys
import time

port, name, *quirks = sys.argv[1:]
if "stubborn" in quirks:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "forks" in quirks:
    subprocess.run(["sh", "-c", "sleep 600 &"], start_new_session=True, check=True)
if "chatty" in quirks:
    print("x" * 5_000_000)
if "fails" in quirks:
    sys.exit(f"out of memory with {quirks}")
time.sleep(0.3)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(3600 if "freezes" in quirks else 0.1)
        choice = {"message": {"role": "assistant", "content": f"{name}:{asked['model']}"}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        until = time.monotonic() + 2.5
        while time.monotonic() < until and {"streams", "computes"} & set(quirks):
            if "streams" in quirks:
                self.wfile.write(b": working\n\n")
                time.sleep(0.1)
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


server = http.server.HTTPServer if "serial" in quirks else http.server.ThreadingHTTPServer
server.request_queue_size = 128
server(("127.0.0.1", int(port)), Handler).serve_forever()
