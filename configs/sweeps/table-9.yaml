# The ES-TD3 paper's Table 9: the elite fraction.
config: paper
seeds: 5
grid:
  train.elite: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
