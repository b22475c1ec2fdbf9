"""The rule catalogue and the result types."""

from clverdict.findings.results import Comparison, Finding, Findings, Place, Report, Row, Verdict
from clverdict.findings.rules import RULES, Rule

__all__ = ["RULES", "Comparison", "Finding", "Findings", "Place", "Report", "Row", "Rule", "Verdict"]
