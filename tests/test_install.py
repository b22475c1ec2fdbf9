"""The light install, and the manual's generated page and links."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

from conftest import CASES, TESTS

ROOT = TESTS.parent


def test_the_light_install_records_and_replays(cli, compiled, pocl, tmp_path):
    (site := tmp_path / "site").mkdir()
    for name in ("clverdict", "msgspec", "xxhash", *["backports"] * (sys.version_info < (3, 14))):
        (site / name).symlink_to(next(iter(importlib.util.find_spec(name).submodule_search_locations)))

    def light(*arguments):
        command = [sys.executable, "-S", "-m", "clverdict", *arguments]
        return subprocess.run(
            command,
            env=pocl | {"PYTHONPATH": site, "PATH": "/usr/bin:/bin", "HOME": tmp_path},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    assert light("record", "-o", "app.cltrace", "--", compiled(CASES / "threads/rect_copy.c")).returncode == 0
    assert light("replay", "app.cltrace", "--on", "0", "--steps", "-o", "steps.cltrace").returncode == 0
    refused = light("judge", "steps.cltrace")
    assert (refused.returncode, "needs the full install" in refused.stderr) == (2, True)
    assert cli("judge", "app.cltrace", "steps.cltrace").status == 0


def test_the_page_of_rules_is_current():
    assert (
        subprocess.check_output([sys.executable, ROOT / "docs/make_rules.py"]) == (ROOT / "docs/rules.md").read_bytes()
    )


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / Path(link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links
    assert [link for link in links if not link.exists()] == []
