"""A PostgreSQL server of a test's own, on loopback."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import mkdtemp

import psutil
import psycopg

from counterfoil.demo.process import until
from tests.support.programs import free_port, need

# Its default order is not that of the bytes, as on most real servers.
INITDB = ["--no-sync", "--auth=scram-sha-256", "-E", "UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
SETTINGS = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=16MB"]


class PostgresServer:
    """Enter it, and use `url`. The user owns a database of the same name."""

    def __init__(self, user="counterfoil", password=None):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        need(bool(initdb), "the PostgreSQL server is not installed")
        self._programs = Path(initdb).resolve().parent
        self.user, self.password, self.port = user, password or token_hex(12), free_port()
        self.url = f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{user}"
        self._as = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # it refuses to run as root
        self._child = None

    def __enter__(self):
        self._folder = Path(mkdtemp(prefix="counterfoil-postgres-"))  # pytest's own are closed to other users
        try:
            (self._folder / "password").write_text(self.password)
            for path in (self._folder, self._folder / "password") if self._as else ():
                shutil.chown(path, "nobody")
            assert self._run("initdb", *INITDB, "-U", self.user, "--pwfile=password").wait() == 0, self._output()
            self.start()
            with self._connect() as connection:
                connection.execute(f'CREATE DATABASE "{self.user}"')
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self._child = self._run("postgres", "-p", str(self.port), *(f"--{setting}" for setting in SETTINGS))
        until(self._answers, "PostgreSQL to start")

    def stop(self):
        """As in a crash: with no checkpoint, and no wait for its clients."""
        if self._child:
            self._child.send_signal(signal.SIGQUIT)
            self._child.wait()

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers."""
        server = psutil.Process(self._child.pid)
        server.suspend()
        workers = server.children()
        try:
            _signal(workers, signal.SIGSTOP)
            yield
        finally:
            _signal([*workers, server], signal.SIGCONT)

    def _run(self, program, *arguments):
        with (self._folder / "output").open("ab") as output:
            command = [self._programs / program, "-D", "data", *arguments]
            return subprocess.Popen(command, cwd=self._folder, stdout=output, stderr=output, **self._as)

    def _output(self):
        return (self._folder / "output").read_text()

    def _connect(self):
        return psycopg.connect(self.url, dbname="postgres", autocommit=True)

    def _answers(self):
        assert self._child.poll() is None, self._output()
        with suppress(psycopg.OperationalError), self._connect():
            return True


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
