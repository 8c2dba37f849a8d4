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
  dropout: 0
  hops: 0
  gram_columns: null
