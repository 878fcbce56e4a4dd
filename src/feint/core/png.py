"""A Matplotlib figure as the bytes of a picture."""

import io
from typing import Any


def png(figure: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=90)
    return content.getvalue()
