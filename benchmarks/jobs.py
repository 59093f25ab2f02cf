"""Run one measurement in a fresh process on one core, and keep its result."""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.measure import Record, cpu_seconds
from benchmarks.workloads import Run, Workload

RESULTS = Path(__file__).parent / "results"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")

_loaded = cache(lambda load: load())


@dataclass(frozen=True)
class Job:
    """One measurement of one tool.

    `caches` is "shared" with the other jobs, "empty", or "warm": filled by one earlier, untimed process.
    """

    measurement: str
    tool: str
    workload: Workload
    run: Run
    caches: str = "shared"

    @cached_property
    def path(self) -> Path:
        """Where the result is kept, under a name that changes with the data, priors and settings."""
        workload = self.workload
        rows = pd.util.hash_pandas_object(_loaded(workload.load)).sum()
        settings = repr((int(rows), list(workload.priors.values()), workload.options, self.run, self.caches))
        digest = hashlib.sha256(settings.encode()).hexdigest()[:10]
        return RESULTS / f"{self.measurement}-{workload.program}-{self.tool}-{self.run.seed}-{digest}.json"

    def result(self) -> Record | None:
        """Read the result, if the job has run."""
        return json.loads(self.path.read_text()) if self.path.exists() else None

    def execute(self) -> None:
        """Run the job and keep its result."""
        shared = RESULTS / "caches"
        shared.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as temporary:
            scratch = Path(temporary)
            caches = shared if self.caches == "shared" else scratch
            if self.caches == "warm":
                self._in_new_process(scratch, caches)
            record = self._in_new_process(scratch, caches)
        self.path.write_text(json.dumps(record))

    def _in_new_process(self, scratch: Path, caches: Path) -> Record:
        request, answer = scratch / "request.pickle", scratch / "answer.json"
        arguments = (self.measurement, self.tool, self.workload, _loaded(self.workload.load), self.run)
        request.write_bytes(pickle.dumps(arguments))
        environment = {
            **os.environ,
            **dict.fromkeys(THREAD_VARIABLES, "1"),
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "PYTENSOR_FLAGS": f"base_compiledir={caches / 'pytensor'}",
            "NUMBA_CACHE_DIR": str(caches / "numba"),
            "PREFBAYES_CACHE": str(caches / "prefbayes"),
        }
        command = [sys.executable, "-m", "benchmarks.measure", str(request), str(answer)]
        start, cpu_at_start = time.perf_counter(), cpu_seconds()
        subprocess.run(command, cwd=caches, env=environment, check=True, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        return {
            "seconds": seconds,
            "core_share": (cpu_seconds() - cpu_at_start) / seconds,
            **json.loads(answer.read_text()),
        }


def use_one_core() -> None:
    """Confine this process, and all that it starts, to one core where the system allows."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
