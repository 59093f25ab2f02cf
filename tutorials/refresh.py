"""Run tutorials and store their outputs: ``python tutorials/refresh.py tutorials/*.ipynb``."""

import os
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

# A progress bar ends by blanking its line, which is all that is left of it once streams are merged.
# Without notebook widgets, tqdm also complains when it is imported.
ERASED_BAR = re.compile(r" *\r|.*TqdmWarning: .*\n(?:  .*\n)?")
# A warning starts with the kernel's temporary file, and ends by quoting the line that caused it.
WARNING = re.compile(r"^\S+\.py:\d+: (\w*Warning: .*\n)(?:  .*\n)?", re.MULTILINE)


def execute(path: Path) -> nbformat.NotebookNode:
    """Run a notebook in a new kernel and an empty folder."""
    notebook = nbformat.read(path, as_version=4)
    environment = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=900, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder, env=environment)
    return tidy(notebook)


def tidy(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Clear the outputs of progress bars and of this machine's paths."""
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        for output in (output for output in cell.outputs if output.get("name") == "stderr"):
            output.text = WARNING.sub(r"\1", ERASED_BAR.sub("", output.text))
        cell.outputs = [output for output in cell.outputs if output.get("text", "shown").strip()]
    return notebook


if __name__ == "__main__":
    for name in sys.argv[1:]:
        nbformat.write(execute(Path(name)), name)
