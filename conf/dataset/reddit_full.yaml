# @package _global_
defaults:
  - override /topology: deep

dataset:
  name: reddit_full
