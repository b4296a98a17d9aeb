"""Runs bench/eks's scripts with stand_in.py ahead of any real `aws`, `eksctl` and `docker`."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from processes import ENVIRONMENT, ROOT, SINKD, Processes, free_port, get


class Script:
    """In a session of its own, like a command in a terminal."""

    def __init__(self, command: list[str | Path], environment: dict[str, str], log: Path) -> None:
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command,
                env=ENVIRONMENT | environment,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A suite that was started in the background would pass on an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
            )

    def output(self) -> str:
        return self._log.read_text()

    def ctrl_c(self) -> None:
        os.killpg(self.process.pid, signal.SIGINT)

    def ends_with(self, code: int) -> str:
        try:
            self.process.wait(90)
        except subprocess.TimeoutExpired:
            self.close()
        if self.process.returncode != code:
            raise AssertionError(f"exited with {self.process.returncode}, not {code}:\n{self.output()}")
        return self.output()

    def close(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Account(Processes):
    def __init__(self) -> None:
        super().__init__()
        self._scripts: list[Script] = []
        (self.folder / "bin").mkdir()
        for name in ("aws", "eksctl", "docker"):
            command = shlex.join([sys.executable, "-IS", str(ROOT / "tests/helm/stand_in.py"), str(self.folder), name])
            (self.folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.folder / "bin" / name).chmod(0o755)
        # The caller's own cluster, as a file that no client can read.
        (self.folder / ".kube").mkdir()
        (self.folder / ".kube/config").write_text("[the caller's")
        self.forget_calls()

    def script(self, name: str, *arguments: str, account: str = "account.yaml") -> Script:
        environment = {
            "PATH": f"{self.folder}/bin:{ENVIRONMENT['PATH']}",
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "KUBECONFIG": str(self.folder / ".kube/config"),
            "HELM_KUBETOKEN": "the caller's",
            "SINKD_ACCOUNT": account,
            "SINKD_BIN": SINKD,
        }
        log = self.folder / f"script-{len(self._scripts)}.log"
        self._scripts.append(Script([ROOT / "bench/eks" / name, *arguments], environment, log))
        return self._scripts[-1]

    def start_emulator(self) -> dict[str, str]:
        """Writes admin.toml for it, and returns the same settings but for the key."""
        listen = f"127.0.0.1:{free_port()}"
        self.start("emulator", [SINKD, "emulator", "--listen", listen, "--data", "emulator"])
        self.wait_for("the emulator", lambda: get(f"http://{listen}/_emulator/stats")[0] == 200)
        settings = {"account": "a", "url": f"http://{listen}", "user": "U", "database": "SC_DB", "schema": "SC_SCHEMA"}
        lines = [f'{key} = "{value}"' for key, value in settings.items()]
        (self.folder / "admin.toml").write_text("\n".join(["[snowflake]", *lines, 'private_key_file = "emulator/rsa_key.p8"']))
        return settings

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def forget_calls(self) -> None:
        for name in ("calls", "misuse"):
            (self.folder / name).write_text("")

    def scalings(self) -> list[int]:
        return [int(call.split()[-1]) for call in self.read("calls").splitlines() if call.startswith("eksctl scale")]

    def end_scripts(self) -> None:
        for script in self._scripts:
            script.close()

    def close(self) -> None:
        self.end_scripts()
        super().close()
