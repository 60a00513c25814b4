"""One column of a CSV file, as text."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Column:
    """The cell in row `rows[i]` holds `texts[codes[i]]`. Each text is listed, and so parsed, only once."""

    name: str
    texts: list[str]
    codes: NDArray[np.intc]
    rows: NDArray[np.intc]

    def fault(self, code: int, cause: str) -> ValueError:
        """The error to raise for a text, at the first row that has it."""
        row = self.rows[np.argmax(self.codes == code)]
        return ValueError(f"row {row}: {self.name} {self.texts[code]!r} {cause}")
