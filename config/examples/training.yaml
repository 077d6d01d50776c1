# yaml-language-server: $schema=../schema.json
# Tiles for a network that learns H: 60,000 of them, in 1 GB. See examples/train_hurst.py.
name: training
size: 65
generators:
  - diamond_square # the classic, whose H is not the one asked for
  - fbm
  - fbm_exact # the truth to test on
# Each seed draws its H and its relief independently, and relief spans far more than H changes
# the amplitude by, so that a model cannot read H from the amplitude.
hurst: { uniform: [0.05, 0.95] }
relief: { log_uniform: [10, 3000] }
seeds: 20000
