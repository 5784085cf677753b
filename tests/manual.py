"""Runs the examples on a page of the manual."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HEAVY = ROOT / "docs" / "large-runs.md"


def run_examples(page, run, demo_folder, languages=("sh", "python")):
    """Returns how many ran."""
    shutil.copytree(demo_folder, ".", dirs_exist_ok=True)
    blocks = re.findall(rf"```({'|'.join(languages)})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    count = 0
    for language, code in blocks:
        if language == "python":
            exec(compile(code, str(page), "exec"), {})
        commands = [
            shlex.split(line)[1:] for line in code.splitlines() if language == "sh" and line.startswith("cubanz ")
        ]
        for words in commands:
            run(*words)
        count += len(commands) + (language == "python")
    return count
