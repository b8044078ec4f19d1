"""MkDocs hooks that let the same Markdown serve in the repository and as a site.

The README becomes the home page and the changelog a page. Source files are not on the site, so a
link to one is shown as its text. tests/test_docs.py checks that those files exist.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
FROM_THE_ROOT = {
    "index.md": DOCS.parent / "README.md",
    "changelog.md": DOCS.parent / "CHANGELOG.md",
}
LINK = re.compile(r"\[(?P<text>[^\]]*)\]\((?!\w+:|#)(?P<target>[^)#\s]+)(?P<anchor>#[^)]*)?\)")
CODE_BLOCK = re.compile(r"(^```.*?^```)", re.MULTILINE | re.DOTALL)


def on_files(files, config):
    for name, source in FROM_THE_ROOT.items():
        files.append(File.generated(config, name, abs_src_path=str(source)))
    return files


def on_page_markdown(markdown, page, **_):
    on_site = {source: DOCS / name for name, source in FROM_THE_ROOT.items()}

    def moved(link):
        target = (Path(page.file.abs_src_path).parent / link["target"]).resolve()
        target = on_site.get(target, target)
        if target.exists() and not target.is_relative_to(DOCS):
            return link["text"]
        path = os.path.relpath(target, (DOCS / page.file.src_uri).parent)
        return f"[{link['text']}]({path}{link['anchor'] or ''})"

    parts = CODE_BLOCK.split(markdown)
    parts[::2] = [LINK.sub(moved, prose) for prose in parts[::2]]
    return "".join(parts)
