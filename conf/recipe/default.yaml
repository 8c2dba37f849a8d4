# @package _global_
epochs: null
learning_rate: 0.04
beta: null
gamma: 0
recipe:
  steps_per_epoch: 16
  tf_idf: true
  attribute_route: true
  warm_start: true
  balanced: true
  structure_weight: 2
  dropout: 0.3
  without_structure: 0.5
  without_attributes: 0.3
  decay: 0.3
  gram_columns: 16384
  gram_rank: 128
  hops: 4
  own_weight: 0.8
  whitening: 0.2
  popularity: 1.2
