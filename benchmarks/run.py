"""Every speed figure in docs/benchmarks.md. Run it through ``make bench``, on a quiet machine.

Name parts to run only those: ``python benchmarks/run.py barcode scale``.
"""

import compileall
import sys

import audits
import engine
import long_audits
import monitors
import reading
import release
import schedules

PARTS = {
    "whole": release.whole,
    "stored": release.stored,
    "classes": release.classes,
    "installed": release.installed,
    "warm": audits.warm,
    "barcode": engine.barcode,
    "scale": engine.scale,
    "states": engine.states,
    "real": engine.real_states,
    "threads": engine.threads,
    "approximate": engine.approximate,
    "reading": reading.against_pandas,
    "nannyml": audits.against_nannyml,
    "cores": audits.second_core,
    "long": long_audits.against_peers,
    "further": long_audits.further_query,
    "sources": long_audits.other_sources,
    "workers": long_audits.two_workers,
    "history": monitors.history,
    "windows": monitors.six_windows,
    "million": monitors.million,
    "segments": schedules.window_time,
    "overview": schedules.overview,
    "false-pages": schedules.false_pages,
    "true-pages": schedules.true_pages,
    "cold": audits.cold,
}

if __name__ == "__main__":
    compileall.compile_dir(release.ROOT / "src", quiet=1)  # as installing does
    for name in sys.argv[1:] or PARTS:
        print(f"\n{PARTS[name].__doc__}")
        for line in PARTS[name]():
            print(f"  {line}", flush=True)
