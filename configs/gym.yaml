# The default of `hil train --env ID`. Only `train` applies, except for its rig-specific keys.
extends: null

train:
  algo: sac
  threshold: null
  validation_cases: 10
  validate_every: 5
  normalise: true
  hidden: [64, 64]

  # Evolution: an environment in Python is slow, so few candidates and many gradient steps
  generations: 100
  population: 6
  elite: 0.3
  sigma: 0.03
  mixing: rank
  returned: centre
  updates: 200

  # Gradient learning
  episodes: 75
  critic_hidden: [64, 64]
  separate_paths: false
  gamma: 0.98
  actor_learning_rate: 0.002
  critic_learning_rate: 0.002
  tau: 0.02
  reward_scale: 0.1
  warmup_steps: 400
  td3: {noise: gaussian, noise_scale: 0.1, smoothing: 0.2, smoothing_clip: 0.5}
  sac: {temperature: 0.1}
  ppo: {rounds: 200, round_steps: 1000, learning_rate: 0.001, gae_lambda: 0.9, spread: 0.6}
