"""Servers that the tests and the benchmarks start on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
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
