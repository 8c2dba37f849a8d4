# docs/settings.md explains every key.
defaults:
  - _self_
  - topology: shallow
  - dataset: files
  - recipe: default
  # What a recipe does differently on a named dataset.
  - optional tuned: ${recipe}_${dataset}

dataset:
  name: files  # for a config that does not say

run: null
stores: stores
on_change: error

batch_size: null
seed: 0

device: auto
precision: auto
threads: null
checkpoint_minutes: 10
timeout_minutes: 10
tensorboard: false
