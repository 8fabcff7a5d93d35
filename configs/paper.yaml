# The ES-TD3 paper's exact setup: an ideal plant, and no delay, noise, quantisation or filter in training.
extends: null

ranges:
  delay_periods: [0.0, 0.3]  # forces apply on arrival, so only the link and the actuator delay them
