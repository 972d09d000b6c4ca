"""The front end as one script, which serves in Gradio's component and in the stand-alone page."""

import json
import re
from pathlib import Path
from typing import Any

STATIC = Path(__file__).parent / "static"
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async function|function|const|class) ([\w$]+))", re.MULTILINE)


def static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def script_json(data: Any) -> str:
    """JSON in a form that cannot end a tag."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def script(entry: str, *parts: str) -> str:
    """An expression whose value is the `start` function of the module `entry`.

    Each module becomes a function that returns its exports. `MARKUP` holds the HTML and CSS files
    named in `parts`, with each HTML file put in place of its name in double braces.
    """
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        code = static(f"{name}.js")
        for _, imported in _IMPORT.findall(code):
            if imported not in modules:
                add(imported)
        exports = ", ".join(_EXPORT.findall(code))
        code = _EXPORT.sub("", _IMPORT.sub(r"const \1 = modules.\2;", code))
        modules[name] = f"modules.{name} = (() => {{\n{code}\nreturn {{ {exports} }};\n}})();\n"

    add(entry)
    style = "".join(static(part) for part in parts if part.endswith(".css"))
    html = "".join(static(part) for part in parts if part.endswith(".html"))
    html = re.sub(r"\{\{(.+?)\}\}", lambda match: static(match[1]), html)
    head = f'"use strict";\nconst MARKUP = {script_json(f"<style>{style}</style>{html}")};\n'
    body = "".join(modules.values())
    return f"(() => {{\n{head}const modules = {{}};\n{body}return modules.{entry}.start;\n}})()"
