# @package _global_
epochs: 5
