# The paper's plant, observation and reward, with hyperparameters that train in seconds.
# It produces policies/paper.onnx.
extends: paper

observation:
  integral_limit: 1.0

train:
  stop_at_threshold: false
  episode_seconds: 6  # the transient dominates the return; reported returns still cover the whole task
  shaping: {nearness: 50, tracking: 10, precision: 1, chatter: 0, crash: 1}  # a gradient towards the 1 mm band
  normalise: true
  skip: true

  # Evolution
  generations: 400
  evolved_hidden: [8]
  population: 32
  sigma: 0.2
  mixing: rank
  adaptation: full
  updates: 2

  # Gradient learning
  episodes: 300
  hidden: [64, 64]
  critic_hidden: [64, 64]
  separate_paths: false
  gamma: 0.85
  tau: 0.02
  actor_learning_rate: 0.0005
  reward_scale: 0.01
  replay: 100000
  warmup_steps: 200
  td3: {noise: gaussian, noise_scale: 0.01, smoothing: 0.002, smoothing_clip: 0.02}
  sac: {temperature: 0.05, target_entropy: -4}
  ppo: {rounds: 200, round_steps: 1024, spread: 0.1}
