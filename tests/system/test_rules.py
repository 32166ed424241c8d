"""The recording rules and alerts, under promtool."""

import tools

RULES = tools.ROOT / "deploy/prometheus"


def test_rules_are_valid(promtool):
    tools.run(promtool, "check", "rules", "--lint=all", "--lint-fatal", RULES / "rules.yaml")


def test_rules_give_the_expected_values_and_alerts(promtool):
    assert "SUCCESS" in tools.run(promtool, "test", "rules", RULES / "rules.test.yaml")
