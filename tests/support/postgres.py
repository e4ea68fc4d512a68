"""A PostgreSQL server of our own, on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psycopg

from support.processes import a_port, eventually
from support.programs import program


@dataclass
class Postgres:
    port: int
    password: str = "made-up p@ss/{word}"

    @property
    def url(self):
        return f"postgresql://postgres:{quote(self.password, safe='')}@127.0.0.1:{self.port}/postgres"

    def run(self, query, *values):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def is_up(self):
        try:
            return self.run("select 1")
        except psycopg.OperationalError:
            return False


@contextmanager
def running_postgres():
    programs = Path(program("initdb", sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))).resolve().parent
    server, folder = Postgres(a_port()), Path(tempfile.mkdtemp())  # pytest's folders are closed to other users
    options = {"cwd": folder, "stdout": subprocess.DEVNULL}
    (folder / "password").write_text(server.password)
    if os.geteuid() == 0:  # it refuses to run as root
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (folder, folder / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    try:
        setup = ["-U", "postgres", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", "-D", "data", *setup], check=True, **options)
        serving = ["-h", "127.0.0.1", "-p", str(server.port), "-k", "", "-F"]
        process = subprocess.Popen([programs / "postgres", "-D", "data", *serving], **options)
        try:
            eventually(lambda: process.poll() is not None or server.is_up())
            assert process.poll() is None, "PostgreSQL did not start"
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait(60)
    finally:
        shutil.rmtree(folder)
