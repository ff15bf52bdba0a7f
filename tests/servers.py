"""Servers that the tests and the benchmarks start on loopback."""

import email
import email.policy
import json
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

POSTGRESQL = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)  # as Debian installs it


@contextmanager
def postgresql_server(password, commands):
    """Give the host and port of a new server, on which the user ``me`` has run these commands."""
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [POSTGRESQL / program, *arguments]
            environment = {"PGPASSWORD": password, "PGDATA": f"{folder}/data"}
            subprocess.run(
                command, check=True, user=user, cwd=folder, env=environment, stdout=subprocess.PIPE
            )

        run("initdb", "-U", "me", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            for command in commands:
                run("psql", f"postgresql://me@127.0.0.1:{port}/postgres", "-c", command)
            yield f"127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def _serving(server):
    server.received, server.address = [], f"127.0.0.1:{server.server_address[1]}"
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status_of(self.path)
        if status == 200:
            self.server.received.append(body | {"path": self.path})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.path.encode())  # as servers do, it repeats what it was asked for

    def log_message(self, *arguments):
        pass


def webhook():
    """Give a server that has an ``address``, keeps what it ``received``, and answers ``status_of(path)``."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Webhook)
    server.status_of = lambda path: 200
    return _serving(server)


class _Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                message = b"".join(iter(self.rfile.readline, b".\r\n"))
                parsed = email.message_from_bytes(message, policy=email.policy.default)
                self.server.received.append(parsed)
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


def mail_server():
    """Give a server that has an ``address``, and keeps the messages that it ``received``."""
    return _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Mail))
