# The ES-TD3 paper's Table 8: the population size.
config: paper
seeds: 5
grid:
  train.population: [15, 25, 35, 45, 55, 65]
