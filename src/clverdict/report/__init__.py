"""Presentation: text, HTML, SARIF and JUnit."""
