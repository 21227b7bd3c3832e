"""The stages of a run, with one module for each verb. The commands and the Python API call these."""
