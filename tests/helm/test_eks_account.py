"""The scripts of bench/eks that need no Kubernetes, and the refusals that come before it."""

import unittest

from eks import Account

MINUTE = ["--duration-seconds", "60"]


class EksAccount(unittest.TestCase):
    def setUp(self) -> None:
        self.aws = Account()
        self.addCleanup(self.aws.close)
        self.addCleanup(lambda: self.assertEqual(self.aws.read("misuse"), ""))

    def test_mistakes_are_refused_before_any_call(self) -> None:
        (self.aws.folder / "locked.p8").write_text("-----BEGIN ENCRYPTED PRIVATE KEY-----")
        mistakes = [
            (["run", "--workers", "456", *MINUTE], "from 1 to 455"),
            (["run", "--workers", "0", *MINUTE], "from 1 to 455"),
            (["run", "--workers", "1+1", *MINUTE], "from 1 to 455"),
            (["run", "--workers", "1"], "--duration-seconds takes"),
            (["run", "--workers"], "needs a value"),
            (["run", "--workers=1", *MINUTE, "--target-bps", "fast"], "takes a size"),
            (["run", "--workers=1", *MINUTE, "--to", "kafka", "--pipe-name", "P"], "is for --to snowflake"),
            (["scale-probe", "1,456", *MINUTE], "from 1 to 455"),
            (["secret", "locked.p8"], "is encrypted"),
            (["secret", "locked.p8", "hunter2"], "put the passphrase in one"),
            (["allowlist", "--config", "admin.toml"], "your own public address"),
            (["teardown"], "teardown sinkd-bench"),
        ]
        for words, advice in mistakes:
            with self.subTest(words):
                output = self.aws.script(*words).ends_with(2)
                self.assertIn(advice, output.splitlines()[0])
                self.assertNotIn("hunter2", output)
        self.assertEqual(self.aws.read("calls"), "")

    def test_a_missing_cluster_is_not_replaced_by_the_current_context(self) -> None:
        self.assertIn("run bench/eks/create", self.aws.script("run", "--workers", "1", *MINUTE).ends_with(1))

    def test_the_allowlist_has_the_gateways_and_the_operator(self) -> None:
        (self.aws.folder / "cluster").touch()
        self.aws.start_emulator()
        printed = self.aws.script("allowlist", "203.0.113.7/32", "--config", "admin.toml", "--print").ends_with(0)
        for address in ("192.0.2.1", "192.0.2.2", "203.0.113.7"):
            self.assertIn(address, printed)

    def test_a_refused_scaling_is_repeated_even_if_the_size_still_reads_zero(self) -> None:
        (self.aws.folder / "nodes").write_text("0")
        (self.aws.folder / "cluster").touch()
        (self.aws.folder / "kubeconfig").write_text("")
        (self.aws.folder / "busy").touch()
        self.aws.script("stop").ends_with(0)
        self.assertEqual(self.aws.scalings(), [0, 0])

    def test_teardown_checks_its_work_and_can_be_repeated(self) -> None:
        for name in ("cluster", "broken"):
            (self.aws.folder / name).touch()
        self.aws.script("push").ends_with(0)
        self.assertIn("not complete", self.aws.script("teardown", "sinkd-bench").ends_with(1))
        (self.aws.folder / "broken").unlink()
        for _ in range(2):
            self.aws.script("teardown", "sinkd-bench").ends_with(0)
            self.assertEqual([name for name in ("cluster", "repository") if (self.aws.folder / name).exists()], [])
