# @package _global_
epochs: 5
learning_rate: 0.03
beta: 3
gamma: 0
recipe:
  steps_per_epoch: 16
  tf_idf: true
  attribute_route: true
  warm_start: true
  balanced: true
  dropout: 0.5
  hops: 2
  gram_columns: 32768
