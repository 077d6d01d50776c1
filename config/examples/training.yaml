# yaml-language-server: $schema=../schema.json
# Tiles for a network that learns H: 60,000 of them, in 1 GB. See examples/train_hurst.py.
name: training
size: 65
generators:
  - diamond_square # the classic, whose H is not the one asked for
  - fbm
  - fbm_exact # the truth to test on
seeds: 20000
# Each seed draws its H and its relief independently, so that the amplitude does not give H away.
hurst: { uniform: [0.05, 0.95] }
relief: { log_uniform: [0.3, 300] }
# H tilts the amplitude about this distance. Midway between a cell and the tile, it does so least.
relief_length: 240
