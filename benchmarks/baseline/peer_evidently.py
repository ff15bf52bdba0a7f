"""Evidently's drift report: ``peer_evidently.py CONTEXT QUERY PAGE``, in an environment that has it."""

import sys

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

reference, query = (pd.read_parquet(path) for path in sys.argv[1:3])
Report([DataDriftPreset()]).run(query, reference[query.columns]).save_html(sys.argv[3])
