from terrain_pipeline.dataset.folder import DOCUMENTS
from terrain_pipeline.report.documents import write_document

RESULTS = RUN.folder.path
PUBLISHED = RUN.scratch / "published"
# The store is no rule's output, since Snakemake wipes outputs before their jobs.
DATASET = PUBLISHED if RUN.must_publish else ancient(RUN.folder.store / "zarr.json")


onstart:
    with plain_errors():
        RUN.start(workflow.resource_settings.cores or 1)


onsuccess:
    RUN.finish()


rule publish:
    """Assemble the parts, and rename the dataset into place."""
    input:
        [
            BUILT.format(run=RUN.scratch, generator=generator, hurst=hurst, block=block)
            for generator, hurst, block in RUN.survey.pending
        ],
    output:
        touch(PUBLISHED),
    localrule: True
    run:
        with plain_errors():
            RUN.publish()


rule table:
    input:
        DATASET,
    output:
        RESULTS / "statistics.csv",
    localrule: True
    run:
        with plain_errors():
            write_document(RUN.folder, "statistics.csv")


rule card:
    input:
        DATASET,
    output:
        RESULTS / "README.md",
    localrule: True
    run:
        with plain_errors():
            write_document(RUN.folder, "README.md")


rule page:
    input:
        DATASET,
    output:
        report(RESULTS / "report.html", category="Terrain"),
    localrule: True
    run:
        with plain_errors():
            write_document(RUN.folder, "report.html")
