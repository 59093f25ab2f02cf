"""One module per tool under test, each imported only by the process that times it.

Each has ``build(workload, data)``, which returns a function from a `Run` to that tool's own result;
``reported(workload, result)``, the draws as (chain, draw, parameter); and ``summarize(result)``.
"""
