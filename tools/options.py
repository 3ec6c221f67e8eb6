"""Print the manual's table of options from their definitions: ``python -m tools.options``."""

import json

from uctpt_core.method.settings import Settings


def option_rows() -> list[str]:
    """One Markdown row for each option."""
    defaults = Settings().describe()
    return [
        f"| `{name}` | `{json.dumps(defaults[name])}` | {field.description} |"
        for name, field in Settings.model_fields.items()
    ]


if __name__ == "__main__":
    print("\n".join(option_rows()))
