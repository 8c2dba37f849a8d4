# @package _global_
# One batch of all nodes would not fit, and the exact Gram term would be most of the time.
epochs: 5
learning_rate: 0.0003
beta: 50
recipe:
  steps_per_epoch: 16
  gram_columns: 16384
  gram_rank: 128
