# Snakemake loads this by itself in a checkout, and `terrain run` passes it.
force-use-threads: true # jobs share one process, its imports and its compiled kernels
scheduler: greedy # the default starts a solver for each decision
nolock: true # the run holds a lock of its own, which dies with it
ignore-incomplete: true # every output is renamed into place whole
rerun-triggers: mtime # parts are named by all that defines them
drop-metadata: true
quiet: [rules, progress, host]
