# @package _global_
epochs: 100
learning_rate: 0.01
beta: 10
gamma: 200
recipe:
  steps_per_epoch: 1
  tf_idf: false
  attribute_route: false
  warm_start: false
  balanced: false
  structure_weight: 1
  dropout: 0
  without_structure: 0
  without_attributes: 0
  decay: 0
  gram_columns: null
  gram_rank: null
  hops: 0
  own_weight: 0
  whitening: 0
  popularity: 0
