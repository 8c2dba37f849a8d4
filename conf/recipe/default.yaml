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
  optimiser: rmsprop
  held_out: 0.05
  structure_strength: null
  attributes_strength: null
  structure_start: 1
  reach: null
  hops: 0
  near_weight: null
  far_weight: 0.9
  neighbour_weight: 0.5
  plain_attributes: null
  own_weight: 0.85
  whitening: 0.2
  popularity: null
  constants:
    structure_rate: 1.25
    attributes_rate: 0.5
    input_decay: 0.5
