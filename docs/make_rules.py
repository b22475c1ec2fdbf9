"""Prints rules.md from the catalogue: `python docs/make_rules.py > docs/rules.md`."""

from clverdict.findings import RULES

HEADINGS = {"program": "The program's fault", "driver": "The driver's fault", "nobody": "Nobody's fault"}

print("# Rules\n\n<!-- Written by make_rules.py. -->")
print("Every rule is on by default. `clverdict explain RULE` prints the same text.")
for blame, heading in HEADINGS.items():
    print(f"\n## {heading}")
    for name, rule in RULES.items():
        if rule.blame == blame:
            parts = (
                rule.summary,
                rule.edges,
                rule.fix and f"Fix: {rule.fix}",
                rule.spec and f"Specification: {rule.spec}",
            )
            print(f"\n### `{name}`", *filter(None, parts), sep="\n\n")
