from hypothesis import HealthCheck, settings

# Seeded and quick. There is no deadline, since a first call compiles its kernels.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
