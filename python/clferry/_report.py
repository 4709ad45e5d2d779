"""The doctor's report on a block of code."""

import html
from dataclasses import dataclass
from typing import Any

from ._errors import InvalidError


@dataclass(frozen=True)
class Contents:
    text: str
    html: str
    data: dict[str, Any]


class Report:
    """Ready once its block has ended. It prints as the terminal's report, and Jupyter shows it as the page."""

    __module__ = "clferry"

    def __init__(self) -> None:
        self._contents: Contents | None = None

    def _ready(self) -> Contents:
        if not self._contents:
            raise InvalidError("the report is ready only after its `with` block")
        return self._contents

    @property
    def data(self) -> dict[str, Any]:
        """What `clferry doctor --json` writes."""
        return self._ready().data

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Those of `data`, errors first."""
        return list(self.data["findings"])

    @property
    def html(self) -> str:
        """The offline page, with the timeline."""
        return self._ready().html

    def __repr__(self) -> str:
        return self._contents.text if self._contents else "<clferry.Report of a block that has not ended>"

    def _repr_html_(self) -> str | None:
        """In a frame, so that the page's script and styles cannot reach the notebook."""
        if not self._contents:
            return None
        return (f'<iframe title="clferry doctor" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
                'style="width: 100%; height: 48em; border: 0"></iframe>')
