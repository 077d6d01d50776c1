# yaml-language-server: $schema=schema.json
name: demo
size: 257
generators:
  - fbm # has the H that it is asked for
  - diamond_square # the classic, which does not
hurst: [0.1, 0.3, 0.5, 0.7, 0.9]
seeds: 32
real:
  jacksboro: sample:jacksboro # an elevation model that matplotlib ships
