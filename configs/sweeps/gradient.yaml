# An ablation of ES-TD3's gradient steps. After its few steps the gradient actor is still near the centre,
# so the last case separates their effect from that of having the centre among the candidates.
config: paper-fast
seeds: 20
cases:
  - {name: paper-fast}
  - {name: no gradient steps, train.updates: 0}
  - {name: the centre in their place, train.updates: 0, train.keep_centre: true}
