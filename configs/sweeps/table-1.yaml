# The ES-TD3 paper's Table 1: the reward's penalties. Each cell's returns use its own reward function.
config: paper
seeds: 5
cases:
  - {name: R1, reward.error: 50, reward.crash: 500}
  - {name: R2, reward.error: 100, reward.crash: 250}
  - {name: R3, reward.error: 100, reward.crash: 500}
  - {name: R4, reward.error: 100, reward.crash: 1000}
  - {name: R5, reward.error: 200, reward.crash: 500}
