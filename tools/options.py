"""Print the manual's tables of options from their definitions: ``python -m tools.options``."""

import json
from typing import Any

from uctpt_core.method.settings import Settings


def option_rows() -> list[str]:
    """Markdown: a heading and a table for each stage, with a row for each option."""
    defaults, lines = Settings().describe(), []
    stages: Any = reversed(Settings.__bases__)
    for stage in stages:
        lines += [
            f"### {stage.__doc__}",
            "",
            "| Option | Default | Meaning |",
            "| --- | --- | --- |",
        ]
        for name, field in stage.model_fields.items():
            lines.append(f"| `{name}` | `{json.dumps(defaults[name])}` | {field.description} |")
        lines.append("")
    return lines


if __name__ == "__main__":
    print("\n".join(option_rows()))
