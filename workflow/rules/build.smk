BUILT = "{run}/{generator}_H{hurst}_{block}.built"


rule build:
    """Generate, measure and write one block of seeds, for one generator and H."""
    output:
        touch(BUILT),
    wildcard_constraints:
        run=r".+/runs/[0-9a-f]+",
        generator=r"\d+-[a-z0-9_]+",
        hurst=r"drawn|[0-9.e-]+",
        block=r"\d+",
    resources:
        mem_mb=job_memory,
        runtime=job_minutes,
    run:
        build_block(wildcards, threads)
