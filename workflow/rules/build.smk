BUILT = "{run}/{generator}_H{hurst}_{block}.built"


def block_name(wildcards):
    return wildcards.generator, wildcards.hurst, wildcards.block


def job_plan(wildcards):
    return RUN.plan if CONTROLLER else jobs.thaw(Path(wildcards.run).resolve())[0].plan


def job_memory(wildcards, threads):
    return workers.memory_mb(job_plan(wildcards), threads)


def job_minutes(wildcards, threads, attempt):
    plan = job_plan(wildcards)
    return attempt * workers.runtime_minutes(plan, plan.blocks[block_name(wildcards)], threads)


def build_block(wildcards, threads):
    if CONTROLLER:
        RUN.build(block_name(wildcards))
    else:
        jobs.build_alone(Path(wildcards.run).resolve(), block_name(wildcards), threads)


rule build:
    """Generate, measure and write one block of seeds, for one generator and H."""
    output:
        BUILT,
    wildcard_constraints:
        run=r".+/runs/[0-9a-f]+",
        generator=r"\d+-[a-z0-9_]+",
        hurst=r"drawn|[0-9.e-]+",
        block=r"\d+",
    resources:
        mem_mb=job_memory,
        runtime=job_minutes,
    run:
        with step(output):
            build_block(wildcards, threads)
