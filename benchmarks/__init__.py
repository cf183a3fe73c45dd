"""The benchmarks behind the manual's pages of evidence and of speed. Run `python -m benchmarks --help`.

A module measures one section of those pages, and lists in `PARTS` the functions that print its figures.
"""

EVIDENCE = [
    "tables",
    "estimates",
    "populations",
    "references",
    "studies",
    "counts",
    "atlas",
    "prediction",
    "training",
    "embeddings",
    "accuracy",
]
SPEED = ["speed", "large_jobs", "torch_speed"]
