"""The repository's public address: the one setting behind the Colab and source links."""

import os
import re
import subprocess


def repository() -> str:
    """From ``$UCTPT_REPOSITORY``, GitHub Actions or the git remote; "" if none is on GitHub."""
    remote = subprocess.run(
        ["git", "remote", "get-url", "origin"], capture_output=True, text=True, check=False
    )
    action = os.environ.get("GITHUB_REPOSITORY")
    address = os.environ.get("UCTPT_REPOSITORY") or (
        f"github.com/{action}" if action else remote.stdout
    )
    # Only owner and name are kept, so a token in the remote never reaches a page.
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", address.strip())
    return f"https://github.com/{found[1]}" if found else ""
